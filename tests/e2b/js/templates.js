// test_sdk_templates.py runs this, with a template to start from and files to copy.

import assert from 'node:assert/strict'
import { test } from 'node:test'

import * as e2b from 'e2b'

import { killAfter, Sandbox, sh, Template, waitUntil } from './support.js'

const { ORIGIN, NAME, CONTEXT } = process.env
const begin = () => e2b.Template({ fileContextPath: CONTEXT }).fromTemplate(ORIGIN)

test('a template is built, started and tagged', async (t) => {
  const template = begin()
    .copy('site', '/home/user/www')
    .copy('**/*.txt', 'texts')
    .copy('tool.sh', '/bin/tool', { mode: 0o755 })
    .setEnvs({ WHO: 'js', RUN: NAME })
    .setWorkdir('/home/user/www')
    .runCmd('echo "$(tool) by $WHO" | tee ran')
    .setStartCmd('sleep 1; exec httpd -f -p 8000', e2b.waitForPort(8000))
  const log = []
  const built = await Template.build(template, `${NAME}:v1`, {
    onBuildLogs: (entry) => log.push(entry.message),
  })
  assert(log.includes('tool by js'), log.join('\n'))
  assert.equal(await Template.exists(NAME), true)
  assert.equal(await Template.aliasExists(`${NAME}:default`), false)

  const assigned = await Template.assignTags(`${NAME}:v1`, 'default')
  assert.deepEqual(assigned, { buildId: built.buildId, tags: ['default'] })
  await Template.removeTags(NAME, 'v1')
  const [only, ...others] = await Template.getTags(built.templateId)
  assert.deepEqual([only.tag, only.buildId, others], ['default', built.buildId, []])

  const sandbox = await Sandbox.create(NAME)
  killAfter(t, sandbox)
  assert.equal(await sh(sandbox, 'wget -qO- 127.0.0.1:8000/ran'), 'tool by js')
  assert.equal(await sh(sandbox, 'cat ~/texts/site/deep/note.txt'), 'note')
})

test('a failing step is named, with its output', async () => {
  const template = begin().setEnvs({ A: 'b' }).runCmd('echo oops >&2; exit 7')
  const started = await Template.buildInBackground(template, NAME)
  const ended = await waitUntil(async () => {
    const status = await Template.getBuildStatus(started)
    return status.status === 'error' && status
  }, 'the build to fail')
  assert.equal(ended.reason.step, '2')
  assert(ended.logEntries.some((entry) => entry.message === 'oops'))
  await assert.rejects(Template.build(template, NAME), e2b.BuildError)
})
