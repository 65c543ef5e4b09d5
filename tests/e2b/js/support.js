// What the JavaScript tests share. test_sdk_javascript.py runs each file, with the variables set.

import assert from 'node:assert/strict'
import { writeFileSync } from 'node:fs'
import { get } from 'node:http'
import { after } from 'node:test'
import { setTimeout as sleep } from 'node:timers/promises'

import * as e2b from 'e2b'

assert(process.env.E2B_DOMAIN, "without E2B_DOMAIN, a client could call E2B's own service")

const GUARD_MS = Number(process.env.GUARD_SECONDS) * 1000
const CLIENT_CLASS = /^(Sandbox|TemplateBase|Commands|Filesystem|Pty|Git|\w+Handle|\w+Paginator)$/

const called = new Set()
process.on('exit', () => writeFileSync(process.env.CALLS_FILE, JSON.stringify([...called])))

/** The same value, except that the methods which a test calls on it are noted. */
function noting(value, givenName) {
  if (value instanceof Promise) return value.then(noting)
  if (Array.isArray(value)) return value.map((item) => noting(item))
  const isClass = typeof value === 'function'
  const className = givenName ?? (isClass ? value.name : value?.constructor?.name)
  if (!CLIENT_CLASS.test(className)) return value
  return new Proxy(value, {
    get(target, name) {
      const member = target[name]
      if (typeof member !== 'function') return noting(member)
      return (...given) => {
        called.add(`${className}.${isClass ? 'static ' : ''}${String(name)}`)
        return noting(member.apply(target, given))
      }
    },
  })
}

export const Sandbox = noting(e2b.Sandbox)
export const Template = noting(e2b.Template, 'TemplateBase')

/** A sandbox with no way out, which is killed after the test `t`, or else after the file. */
export async function newSandbox(t, options = {}) {
  const sandbox = await Sandbox.create({ allowInternetAccess: false, ...options })
  killAfter(t, sandbox)
  return sandbox
}

export function killAfter(t, { sandboxId }) {
  const kill = () => e2b.Sandbox.kill(sandboxId)
  if (t) t.after(kill)
  else after(kill)
}

export const sharedSandbox = () => newSandbox(null, { timeoutMs: 3600_000 })

export async function sh(sandbox, script, options) {
  return (await sandbox.commands.run(script, options)).stdout.trim()
}

/** The first true value of `condition()`. The deadline is only a hang guard. */
export async function waitUntil(condition, what) {
  const deadline = Date.now() + GUARD_MS
  for (;;) {
    const value = await condition()
    if (value) return value
    assert(Date.now() < deadline, `gave up waiting for ${what}`)
    await sleep(50)
  }
}

/** Collects what a callback is given, as text. */
export class Transcript {
  text = ''
  add = (data) => {
    this.text += Buffer.from(data).toString()
  }
  shows = (words) => waitUntil(() => this.text.includes(words), `"${words}" in the output`)
}

/** GET from the data plane under another host name, which `fetch` cannot do without DNS. */
export function getFromHost(host, path, headers = {}) {
  return new Promise((resolve, reject) => {
    const url = new URL(path, process.env.E2B_SANDBOX_URL)
    get(url, { headers: { ...headers, host } }, async (reply) => {
      resolve({ status: reply.statusCode, text: (await reply.toArray()).join('') })
    }).on('error', reject)
  })
}
