// Run by test_sdk_javascript.py: more commands at once than the SDK's default of connections.

import { Sandbox } from 'e2b'

const requestTimeoutMs = Number(process.env.GUARD_SECONDS) * 1000
const options = { background: true, timeoutMs: 0, requestTimeoutMs }

const sandbox = await Sandbox.create({ allowInternetAccess: false, timeoutMs: 3_600_000 })
const starts = Array.from({ length: 300 }, () => sandbox.commands.run('exec sleep 3600', options))
const handles = await Promise.all(starts)
console.log((await sandbox.commands.list({ requestTimeoutMs })).length)
await Promise.all(handles.map((handle) => handle.disconnect()))
