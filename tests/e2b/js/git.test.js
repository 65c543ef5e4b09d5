// One story, in order: each call costs a login shell.

import assert from 'node:assert/strict'
import { readFileSync } from 'node:fs'
import { test } from 'node:test'

import { AuthenticationError, GitAuthError, GitUpstreamError, InvalidArgumentError } from 'e2b'

import { sharedSandbox, waitUntil } from './support.js'

const [REPO, CLONE] = ["/home/user/it's mine", '/home/user/clone']
const LOGIN = { username: 'ada', password: 's3cret' }
const { git, files, commands } = await sharedSandbox()

await files.write('server.py', readFileSync(new URL('../guest/git_server.py', import.meta.url), 'utf8'))
const server = await commands.run('python3 server.py ~ ada:s3cret', {
  background: true,
  timeoutMs: 0,
})
const host = `127.0.0.1:${(await waitUntil(() => server.stdout, "the git server's port")).trim()}`
await server.disconnect()
const url = `http://${host}/shared.git`

const fails = (call, stderr) => assert.rejects(call, { name: 'CommandExitError', stderr })

test('a repository is made, configured and committed to', async () => {
  await git.init(REPO, { initialBranch: 'main' })
  await git.configureUser("Ada O'Neil", 'ada@example.com')
  await git.setConfig('pull.ff', 'only')
  assert.equal(await git.getConfig('user.name'), "Ada O'Neil")
  await files.write(`${REPO}/a.txt`, 'one')
  await git.add(REPO)
  const status = await git.status(REPO)
  assert.deepEqual([status.currentBranch, status.stagedCount], ['main', 1])
  assert.match((await git.commit(REPO, 'Greet 世界')).stdout, /Greet 世界/)
})

test('changes are undone', async () => {
  for (const undo of [
    () => git.restore(REPO, { paths: ['a.txt'] }),
    () => git.reset(REPO, { mode: 'hard' }),
  ]) {
    await files.write(`${REPO}/a.txt`, 'spoilt')
    await undo()
    assert.equal(await files.read(`${REPO}/a.txt`), 'one')
  }
})

test('branches come and go', async () => {
  await git.createBranch(REPO, 'topic')
  assert.deepEqual(await git.branches(REPO), {
    branches: ['main', 'topic'],
    currentBranch: 'topic',
  })
  await git.checkoutBranch(REPO, 'main')
  await git.deleteBranch(REPO, 'topic')
  assert.equal(await files.exists(`${REPO}/.git/refs/heads/topic`), false)
})

test('a private remote is pushed to, cloned and pulled from', async () => {
  await git.init('shared.git', { bare: true, initialBranch: 'main' })
  await git.remoteAdd(REPO, 'origin', url)
  assert.equal(await git.remoteGet(REPO, 'origin'), url)
  await assert.rejects(git.clone(url, { path: CLONE }), GitAuthError)
  await assert.rejects(git.pull(REPO), GitUpstreamError)
  await assert.rejects(git.push(REPO), GitUpstreamError)
  await git.dangerouslyAuthenticate({ ...LOGIN, host, protocol: 'http' })
  await git.clone(url, { path: CLONE })
  await git.push(REPO, { remote: 'origin', branch: 'main' })
  await git.pull(CLONE, { remote: 'origin', branch: 'main' })
  assert.equal(await files.read(`${CLONE}/a.txt`), 'one')
})

test("git's failures come back with its words", async () => {
  await fails(git.status('/tmp'), /not a git repository/)
  await fails(git.createBranch(REPO, 'main'), /already exists/)
  await fails(git.setConfig('a.b', 'c', { scope: 'system' }), /Permission denied/)
})

test("the sandbox's refusals come back from every method", async () => {
  for (const [options, expected] of [
    [{ cwd: '/absent' }, InvalidArgumentError],
    [{ user: 'nobody-here' }, AuthenticationError],
  ]) {
    for (const call of [
      () => git.init(REPO, options),
      () => git.clone(url, options),
      () => git.status(REPO, options),
      () => git.add(REPO, options),
      () => git.commit(REPO, 'message', options),
      () => git.reset(REPO, options),
      () => git.restore(REPO, { paths: ['a.txt'], ...options }),
      () => git.branches(REPO, options),
      () => git.createBranch(REPO, 'other', options),
      () => git.checkoutBranch(REPO, 'main', options),
      () => git.deleteBranch(REPO, 'main', options),
      () => git.remoteAdd(REPO, 'other', url, options),
      () => git.remoteGet(REPO, 'origin', options),
      () => git.push(REPO, options),
      () => git.pull(REPO, { remote: 'origin', ...options }),
      () => git.setConfig('a.b', 'c', options),
      () => git.getConfig('a.b', options),
      () => git.configureUser('Ada', 'ada@example.com', options),
      () => git.dangerouslyAuthenticate({ ...LOGIN, host, ...options }),
    ]) {
      await assert.rejects(call, expected, String(call))
    }
  }
})
