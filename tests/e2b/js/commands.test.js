import assert from 'node:assert/strict'
import { test } from 'node:test'

import { AuthenticationError, InvalidArgumentError, NotFoundError, TimeoutError } from 'e2b'

import { Transcript, newSandbox, sh, sharedSandbox, waitUntil } from './support.js'

const ABSENT_PID = 999_999
const sandbox = await sharedSandbox()
const { commands, pty } = sandbox

const isListed = async (pid) => (await commands.list()).some((item) => item.pid === pid)
const bytes = (text) => new TextEncoder().encode(text)

test('run gives both outputs, as the chosen user, in the chosen folder', async () => {
  const [out, err] = [new Transcript(), new Transcript()]
  const result = await commands.run('echo "$USER $PWD $WORD"; echo oops >&2', {
    user: 'root',
    cwd: '/tmp',
    envs: { WORD: 'two words' },
    onStdout: out.add,
    onStderr: err.add,
  })
  const expected = ['root /tmp two words\n', 'oops\n']
  assert.deepEqual([result.exitCode, result.stdout, result.stderr], [0, ...expected])
  assert.deepEqual([out.text, err.text], expected)
})

test('characters survive being split between messages', async () => {
  assert.equal(await sh(sandbox, "yes € | head -n 100000 | tr -d '\\n'"), '€'.repeat(100_000))
})

test('run fails with the cause', async () => {
  await assert.rejects(commands.run('cat; echo why >&2; exit 3'), {
    name: 'CommandExitError',
    message: 'exit status 3',
    exitCode: 3,
    stderr: 'why\n',
  })
  await assert.rejects(commands.run('true', { cwd: '/absent' }), InvalidArgumentError)
  await assert.rejects(commands.run('true', { user: 'nobody-here' }), AuthenticationError)
})

test('a timeout ends the command', async () => {
  await assert.rejects(commands.run('sleep 611', { timeoutMs: 500 }), TimeoutError)
  const isLeft = async () => (await commands.list()).some(({ args }) => args.includes('sleep 611'))
  await waitUntil(async () => !(await isLeft()), 'the command to end')
})

test('input arrives in order, by every way of sending it', async () => {
  const handle = await commands.run('cat', { background: true, stdin: true })
  await handle.sendStdin('a')
  await commands.sendStdin(handle.pid, bytes('b'))
  const input = commands.streamInput(handle.pid)
  await input.send('c')
  await waitUntil(() => handle.stdout === 'abc', 'streamed input, before its stream ends')
  await input.send(bytes('d'))
  await input.close()
  await handle.closeStdin()
  assert.equal((await handle.wait()).stdout, 'abcd')
})

test('a command outlives its client, and can be joined again', async () => {
  const first = await commands.run('wc -c', { background: true, stdin: true, envs: { A: '1' } })
  await first.disconnect()
  const listed = (await commands.list()).find(({ pid }) => pid === first.pid)
  assert.deepEqual(
    [listed.cmd, listed.args, listed.envs],
    ['/bin/bash', ['-l', '-c', 'wc -c'], { A: '1' }],
  )
  const second = await commands.connect(first.pid)
  await commands.sendStdin(first.pid, 'abc')
  await commands.closeStdin(first.pid)
  assert.equal((await second.wait()).stdout, '3\n')
})

test('kill ends a command by signal', async () => {
  for (const kill of [(handle) => handle.kill(), (handle) => commands.kill(handle.pid)]) {
    const handle = await commands.run('sleep 600', { background: true })
    await assert.rejects(handle.sendStdin('no stdin was asked for'), { name: /Error$/ })
    assert.equal(await kill(handle), true)
    await assert.rejects(handle.wait(), { exitCode: -1, error: 'signal: killed' })
    assert.equal(await isListed(handle.pid), false)
    assert.equal(await kill(handle), false)
  }
})

test('an unknown process is not found', async () => {
  for (const call of [
    () => commands.connect(ABSENT_PID),
    () => commands.sendStdin(ABSENT_PID, 'x'),
    () => commands.closeStdin(ABSENT_PID),
    () => commands.streamInput(ABSENT_PID).close(),
    () => pty.connect(ABSENT_PID, { onData() {} }),
    () => pty.sendInput(ABSENT_PID, bytes('x')),
    () => pty.streamInput(ABSENT_PID).close(),
    () => pty.resize(ABSENT_PID, { cols: 80, rows: 24 }),
  ]) {
    await assert.rejects(call, NotFoundError, String(call))
  }
  assert.equal(await pty.kill(ABSENT_PID), false)
})

test('a terminal has a size, takes keys, and can be joined again', async () => {
  const [before, after] = [new Transcript(), new Transcript()]
  const first = await pty.create({ cols: 101, rows: 31, cwd: '/tmp', onData: before.add })
  await pty.sendInput(first.pid, bytes('echo "$TERM $PWD $(stty size)"\n'))
  await before.shows('xterm-256color /tmp 31 101\r\n')
  await first.disconnect()

  const second = await pty.connect(first.pid, { onData: after.add })
  await pty.resize(first.pid, { cols: 120, rows: 40 })
  const keys = pty.streamInput(first.pid)
  await keys.send('sh -c "stty size; exec sleep 600"\n')
  await after.shows('40 120\r\n')
  await keys.send('\x03')
  await waitUntil(() => after.text.split('40 120')[1].includes('$ '), 'the prompt after Ctrl-C')
  await keys.close()
  await pty.sendInput(first.pid, bytes('exit 7\n'))
  await assert.rejects(second.wait(), { exitCode: 7 })
})

test('a terminal can be killed, or fail to start', async () => {
  const options = { cols: 80, rows: 24, onData() {} }
  const handle = await pty.create(options)
  assert.equal(await pty.kill(handle.pid), true)
  await assert.rejects(handle.wait(), { exitCode: -1, error: 'signal: killed' })
  await assert.rejects(pty.create({ ...options, cwd: '/absent' }), InvalidArgumentError)
})

test('killing the sandbox ends its streams, and says so', async (t) => {
  const doomed = await newSandbox(t)
  const handle = await doomed.commands.run('sleep 600', { background: true })
  let watchEnd
  await doomed.files.watchDir('/tmp', () => {}, { onExit: (error) => (watchEnd = error) })
  await doomed.kill()
  const gone = { name: 'SandboxNotRunningError' }
  await assert.rejects(handle.wait(), gone)
  assert.equal((await waitUntil(() => watchEnd, 'the watch to end')).name, gone.name)
  await assert.rejects(doomed.commands.list(), gone)
  await assert.rejects(doomed.commands.run('true'), gone)
  await assert.rejects(doomed.files.read('/etc/passwd'), gone)
})
