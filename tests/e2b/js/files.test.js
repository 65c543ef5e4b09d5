import assert from 'node:assert/strict'
import { randomBytes } from 'node:crypto'
import { test } from 'node:test'

import { AuthenticationError, FileNotFoundError, InvalidArgumentError } from 'e2b'

import { sh, sharedSandbox, waitUntil } from './support.js'

const sandbox = await sharedSandbox()
const { files } = sandbox

const readBytes = async (path, options) =>
  Buffer.from(await files.read(path, { ...options, format: 'bytes' }))

test('a file is written with its folders, and read in every format', async () => {
  const path = '/home/user/a/b/c.txt'
  const { name, type, path: written } = await files.write('a/b/c.txt', 'héllo')
  assert.deepEqual([name, type, written], ['c.txt', 'file', path])
  assert.equal(await files.read('~/a/b/c.txt'), 'héllo')
  assert.equal((await readBytes(path)).toString(), 'héllo')
  assert.equal(await (await files.read(path, { format: 'blob' })).text(), 'héllo')
  assert.equal(await new Response(await files.read(path, { format: 'stream' })).text(), 'héllo')
  for (const made of ['a', 'a/b', path]) assert.equal((await files.getInfo(made)).owner, 'user')

  await files.write(path, '')
  assert.equal(await files.read(path), '')
})

test('bytes are unchanged as a form, raw, as a stream and gzipped', async () => {
  const data = randomBytes(300_000)
  for (const [name, body, options] of [
    ['form', new Blob([data]), {}],
    ['raw', new Blob([data]), { useOctetStream: true }],
    ['stream', new Blob([data]).stream(), {}],
    ['gzip', new Blob([data]), { gzip: true }],
    ['gzip-stream', new Blob([data]).stream(), { gzip: true }],
  ]) {
    await files.write(`bytes/${name}`, body, options)
    assert(data.equals(await readBytes(`bytes/${name}`, { gzip: options.gzip })), name)
  }
})

test('unusual names are unchanged, one by one and together', async () => {
  const names = ['😀', 'かな', 'a b', 'a%20b', 'a+b', "it's", 'say "hi"'].sort()
  const entries = (folder) => names.map((name) => ({ path: `${folder}/${name}`, data: name }))
  for (const { path, data } of entries('single')) await files.write(path, data)
  assert.equal((await files.writeFiles(entries('together'))).length, names.length)
  await files.write(entries('raw'), { useOctetStream: true })
  for (const folder of ['single', 'together', 'raw']) {
    assert.deepEqual((await files.list(folder)).map(({ name }) => name).sort(), names, folder)
    for (const { path, data } of entries(folder)) assert.equal(await files.read(path), data)
  }
})

test('an entry describes its file, link or folder', async () => {
  await files.write('/tmp/info/file', 'abc', { user: 'root', metadata: { Colour: 'red' } })
  await sh(sandbox, 'ln -s file /tmp/info/link', { user: 'root' })
  const { modifiedTime, ...file } = await files.getInfo('/tmp/info/file')
  assert.deepEqual(file, {
    name: 'file',
    type: 'file',
    path: '/tmp/info/file',
    size: 3,
    mode: 0o644,
    permissions: '-rw-r--r--',
    owner: 'root',
    group: 'root',
    symlinkTarget: undefined,
    metadata: { colour: 'red' },
  })
  assert(Math.abs(Date.now() - modifiedTime) < 3600_000, String(modifiedTime))
  const link = await files.getInfo('/tmp/info/link')
  assert.deepEqual([link.type, link.symlinkTarget], ['symlink', '/tmp/info/file'])
  assert.equal((await files.getInfo('/tmp/info')).type, 'dir')
})

test('folders are made, listed, renamed and removed', async () => {
  assert.equal(await files.makeDir('tree/b/deep'), true)
  assert.equal(await files.makeDir('tree/b'), false)
  await files.write('tree/c', 'c')
  assert.equal((await files.rename('tree/c', 'tree/a/c')).path, '/home/user/tree/a/c')
  const listed = async (depth) => (await files.list('tree', { depth })).map(({ name }) => name)
  assert.deepEqual(await listed(1), ['a', 'b'])
  assert.deepEqual(await listed(2), ['a', 'c', 'b', 'deep'])
  assert.equal(await files.exists('tree/a/c'), true)
  await files.remove('tree')
  await files.remove('tree')
  assert.equal(await files.exists('tree'), false)
})

test('each call fails with the error that clients expect', async () => {
  const calls = (path, options) => [
    () => files.read(path, options),
    () => files.read(path, { ...options, format: 'stream' }),
    () => files.list(path, options),
    () => files.getInfo(path, options),
    () => files.rename(path, 'elsewhere', options),
    () => files.watchDir(path, () => {}, options),
  ]
  for (const call of calls('absent')) await assert.rejects(call, FileNotFoundError, String(call))

  const stranger = { user: 'nobody-here' }
  for (const call of [
    ...calls('absent', stranger),
    () => files.write('absent', 'x', stranger),
    () => files.writeFiles([{ path: 'absent', data: 'x' }], stranger),
    () => files.makeDir('absent', stranger),
    () => files.exists('absent', stranger),
    () => files.remove('absent', stranger),
  ]) {
    await assert.rejects(call, AuthenticationError, String(call))
  }

  for (const call of [
    () => files.read('/tmp'),
    () => files.write('/tmp', 'x'),
    () => files.list('/etc/passwd'),
    () => files.watchDir('/etc/passwd', () => {}),
  ]) {
    await assert.rejects(call, InvalidArgumentError, String(call))
  }
})

test('a watch follows new folders, until it is stopped', async () => {
  await files.makeDir('watched')
  const events = []
  let ended
  const watch = await files.watchDir('watched', (event) => events.push(event), {
    recursive: true,
    includeEntry: true,
    onExit: (error) => (ended = error ?? 'cleanly'),
  })
  const sees = (type, name) =>
    waitUntil(() => events.find((e) => e.type === type && e.name === name), `${type} ${name}`)
  await files.makeDir('watched/new')
  assert.equal((await sees('create', 'new')).entry.type, 'dir')
  await files.write('watched/new/file', 'x')
  await sees('write', 'new/file')
  await sh(sandbox, 'cd watched/new; chmod 600 file; mv file moved; rm moved')
  await sees('chmod', 'new/file')
  await sees('rename', 'new/file')
  await sees('remove', 'new/moved')
  await watch.stop()
  assert.equal(await waitUntil(() => ended, 'the watch to end'), 'cleanly')
})

test('a signed URL allows one thing, for a time', async () => {
  const upload = (url) => {
    const body = new FormData()
    body.append('file', new Blob(['signed']), 'named.txt')
    return fetch(url, { method: 'POST', body })
  }
  const path = 'signed/a b+c.txt'
  assert.equal((await upload(await sandbox.uploadUrl(path))).status, 200)
  const url = await sandbox.downloadUrl(path, { useSignatureExpiration: 3600 })
  assert.equal(await (await fetch(url)).text(), 'signed')
  assert.equal((await upload(await sandbox.uploadUrl(undefined, { user: 'root' }))).status, 200)
  assert.equal(await files.read('/root/named.txt', { user: 'root' }), 'signed')

  assert.equal((await upload(url)).status, 401)
  assert.equal((await fetch(url.replace('c.txt', 'd.txt'))).status, 401)
  assert.equal((await fetch(await sandbox.downloadUrl('absent'))).status, 404)
  const late = await fetch(await sandbox.downloadUrl(path, { useSignatureExpiration: -60 }))
  assert.deepEqual(await late.json(), { code: 401, message: 'signature is already expired' })
})
