// The code interpreter's npm package. test_sdk_interpreter.py builds the template and runs this.

import assert from 'node:assert/strict'
import { after, test } from 'node:test'

import { NotFoundError, Sandbox, TimeoutError } from '@e2b/code-interpreter'

assert(process.env.E2B_DOMAIN, "without E2B_DOMAIN, a client could call E2B's own service")

const GUARD_MS = Number(process.env.GUARD_SECONDS) * 1000
const sandbox = await Sandbox.create({
  envs: { FROM_CREATE: 'yes' },
  allowInternetAccess: false,
  timeoutMs: 3600_000,
  requestTimeoutMs: GUARD_MS,
})
after(() => sandbox.kill())

const run = (code, options) => sandbox.runCode(code, { timeoutMs: GUARD_MS, ...options })

test('a variable lasts, and a plot is a PNG', async () => {
  await run('import os, matplotlib.pyplot as plt\nys = [1, 4, float("nan")]')
  const { results } = await run('plt.plot(ys)\nplt.title(os.environ["FROM_CREATE"])\nplt.show()')
  assert.equal(Buffer.from(results[0].png, 'base64').toString('latin1', 1, 4), 'PNG')
  assert.equal(results[0].chart.title, 'yes')
  assert.deepEqual(results[0].chart.elements[0].points.at(-1), [2, null])
})

test('long text outside ASCII arrives whole', async () => {
  const { logs } = await run('print("é€😀" * 100_000)')
  assert.equal(logs.stdout.join(''), `${'é€😀'.repeat(100_000)}\n`)
})

test('a timeout interrupts the cell', async () => {
  await run('import time; kept = 7')
  await assert.rejects(run('time.sleep(3600)', { timeoutMs: 2000 }), TimeoutError)
  assert.equal((await run('kept')).text, '7')
})

test('a context is made, listed, restarted and removed', async () => {
  const context = await sandbox.createCodeContext({ language: 'typescript', cwd: '/tmp' })
  assert((await sandbox.listCodeContexts()).some(({ id }) => id === context.id))
  await run('const here: string = Deno.cwd()', { context })
  assert.equal((await run('here', { context })).text, '/tmp')
  await sandbox.restartCodeContext(context)
  assert.equal((await run('here', { context })).error.name, 'ReferenceError')
  await sandbox.removeCodeContext(context)
  await assert.rejects(run('1', { context }), NotFoundError)
})
