import assert from 'node:assert/strict'
import { randomUUID } from 'node:crypto'
import { test } from 'node:test'

import { AuthenticationError, FileNotFoundError, SandboxNotFoundError } from 'e2b'

import {
  Sandbox,
  getFromHost,
  killAfter,
  newSandbox,
  sh,
  sharedSandbox,
  waitUntil,
} from './support.js'

const HOUR_MS = 3600_000
const sandbox = await sharedSandbox()

const ids = (items) => items.map(({ sandboxId }) => sandboxId)

test('a sandbox is made as asked, and described', async (t) => {
  const metadata = { 'a b': 'c&d=é' }
  const made = await newSandbox(t, { metadata, envs: { WORD: 'hi' }, timeoutMs: HOUR_MS })
  assert.equal(await sh(made, 'echo $WORD $E2B_SANDBOX_ID'), `hi ${made.sandboxId}`)
  const info = await made.getInfo()
  assert.deepEqual(
    [info.sandboxId, info.state, info.metadata, info.allowInternetAccess],
    [made.sandboxId, 'running', metadata, false],
  )
  assert.equal(Math.round((info.endAt - info.startedAt) / HOUR_MS), 1)
  assert.deepEqual(await Sandbox.getFullInfo(made.sandboxId), info)

  assert.equal(await made.kill(), true)
  assert.equal(await made.isRunning(), false)
  assert.equal(await Sandbox.kill(made.sandboxId), false)
})

test('lists are filtered, ordered and paged', async (t) => {
  const metadata = { 'test run': `${randomUUID()}&%` }
  const made = [await newSandbox(t, { metadata }), await newSandbox(t, { metadata })]
  const pages = Sandbox.list({ query: { metadata }, limit: 1 })
  const seen = []
  while (pages.hasNext) seen.push(ids(await pages.nextItems()))
  assert.deepEqual(seen, [[made[1].sandboxId], [made[0].sandboxId]])
  const listed = async (query, order) =>
    ids(await Sandbox.list({ query: { metadata, ...query }, order }).nextItems())
  assert.deepEqual(await listed({ state: ['running', 'paused'] }, 'asc'), ids(made))
  assert.deepEqual(await listed({ state: ['paused'] }), [])
  await assert.rejects(Sandbox.list({ nextToken: 'not a token' }).nextItems(), { statusCode: 400 })
})

test('the timeout can be moved, and then ends the sandbox', async (t) => {
  const made = await newSandbox(t)
  const { endAt } = await made.getInfo()
  await Sandbox.setTimeout(made.sandboxId, HOUR_MS)
  assert((await Sandbox.getInfo(made.sandboxId)).endAt > endAt)
  await made.setTimeout(1000)
  await waitUntil(async () => !(await made.isRunning()), 'the timeout')
})

test('a pause keeps processes, whichever way it is asked for', async (t) => {
  const made = await newSandbox(t)
  const { sandboxId } = made
  const cat = await made.commands.run('cat', { background: true, stdin: true, timeoutMs: 0 })
  await cat.disconnect()

  assert.equal(await made.pause(), true)
  assert.equal(await made.isRunning(), false)
  assert.equal((await made.getInfo()).state, 'paused')
  assert.equal(await made.betaPause(), false)
  assert.equal(await Sandbox.betaPause(sandboxId), false)
  await made.connect()
  assert.equal(await Sandbox.pause(sandboxId), true)
  const again = await Sandbox.connect(sandboxId)

  const joined = await again.commands.connect(cat.pid)
  await made.commands.sendStdin(cat.pid, 'still here')
  await joined.closeStdin()
  assert.equal((await joined.wait()).stdout, 'still here')
})

test('traffic wakes a sandbox that paused itself', async (t) => {
  const made = await newSandbox(t, { lifecycle: { onTimeout: 'pause', autoResume: true } })
  await made.files.write('kept', 'yes')
  await made.setTimeout(1000)
  await waitUntil(async () => (await made.getInfo()).state === 'paused', 'the timeout')
  assert.equal(await made.files.read('kept'), 'yes')
})

test('forks and snapshots are independent copies', async (t) => {
  const parent = await newSandbox(t)
  await parent.files.write('/dev/shm/word', 'parent')
  const copies = await parent.fork({ count: 2 })
  copies.push(...(await Sandbox.fork(copies[0].sandboxId)))
  copies.forEach((copy) => killAfter(t, copy))

  const named = await parent.createSnapshot({ name: `js-${randomUUID()}` })
  const plain = await Sandbox.createSnapshot(parent.sandboxId)
  const listed = async (pages) => (await pages.nextItems()).map(({ snapshotId }) => snapshotId)
  const both = [named.snapshotId, plain.snapshotId].sort()
  assert.deepEqual((await listed(parent.listSnapshots())).sort(), both)
  await parent.kill()
  assert((await listed(Sandbox.listSnapshots())).includes(named.snapshotId))
  copies.push(await newSandbox(t, { template: named.snapshotId }))

  for (const copy of copies) {
    assert.equal(await copy.files.read('/dev/shm/word'), 'parent')
    await copy.files.write('/dev/shm/word', copy.sandboxId)
  }
  for (const snapshotId of both) assert.equal(await Sandbox.deleteSnapshot(snapshotId), true)
  assert.equal(await Sandbox.deleteSnapshot(plain.snapshotId), false)
  await assert.rejects(Sandbox.create(plain.snapshotId), { statusCode: 404 })
})

test('getHost names a guest port, which may need a token', async (t) => {
  const made = await newSandbox(t, { network: { allowPublicTraffic: false } })
  const headers = { 'E2B-Traffic-Access-Token': made.trafficAccessToken }
  const get = (given) => getFromHost(made.getHost(8000), '/page', given)
  const closed = await get(headers)
  assert.deepEqual([closed.status, /port is not open/.test(closed.text)], [502, true])

  await made.files.write('page', 'from the guest')
  await sh(made, 'python3 -m http.server --bind 127.0.0.1 8000 &>/dev/null &')
  await waitUntil(async () => (await get(headers)).status !== 502, 'the port to open')
  assert.deepEqual(await get(headers), { status: 200, text: 'from the guest' })
  assert.equal((await get()).status, 403)
})

test('network rules are replaced as a whole', async () => {
  const denyOut = ['0.0.0.0/0']
  await sandbox.updateNetwork({ allowOut: ['api.test'], denyOut })
  assert.deepEqual((await sandbox.getInfo()).network.allowOut, ['api.test'])
  await Sandbox.updateNetwork(sandbox.sandboxId, { denyOut })
  assert.deepEqual((await sandbox.getInfo()).network.allowOut ?? [], [])
  await assert.rejects(sandbox.updateNetwork({ denyOut: ['api.test'] }), { statusCode: 400 })
})

test('metrics describe the guest', async () => {
  const sample = await waitUntil(async () => (await sandbox.getMetrics()).at(-1), 'a sample')
  assert.equal(sample.cpuCount, (await sandbox.getInfo()).cpuCount)
  assert(sample.memUsed > 0 && sample.memUsed < sample.memTotal)
  assert(sample.diskUsed < sample.diskTotal)
  const range = { start: new Date(HOUR_MS), end: new Date(2 * HOUR_MS) }
  assert.deepEqual(await Sandbox.getMetrics(sandbox.sandboxId, range), [])
})

test('what is not supported says so', async () => {
  const unsupported = { name: 'SandboxError', message: /not supported|does not support/ }
  await assert.rejects(Sandbox.create({ mcp: {} }), unsupported)
  await assert.rejects(Sandbox.create({ volumeMounts: { '/data': 'data' } }), unsupported)
  await assert.rejects(sandbox.getMcpToken(), FileNotFoundError)
  assert.equal(sandbox.getMcpUrl(), `https://${sandbox.getHost(50005)}/mcp`)
})

test('a wrong key, template or sandbox is refused', async () => {
  await assert.rejects(Sandbox.create({ apiKey: `e2b_${'0'.repeat(40)}` }), AuthenticationError)
  await assert.rejects(Sandbox.create('absent'), { statusCode: 404, message: /absent/ })
  for (const [method, ...rest] of [
    ['connect'],
    ['getInfo'],
    ['getFullInfo'],
    ['getMetrics'],
    ['pause'],
    ['betaPause'],
    ['fork'],
    ['createSnapshot'],
    ['setTimeout', HOUR_MS],
    ['updateNetwork', {}],
  ]) {
    await assert.rejects(Sandbox[method]('absent', ...rest), SandboxNotFoundError, method)
  }
})
