// Run by test_sdk_domain.py, where every name below E2B_DOMAIN leads to the server.

import { setTimeout as sleep } from 'node:timers/promises'

import { Sandbox } from 'e2b'

const sandbox = await Sandbox.create({ allowInternetAccess: false })
try {
  console.log(sandbox.sandboxDomain)
  await sandbox.files.write('word', 'hello')
  console.log(await (await fetch(await sandbox.downloadUrl('word'))).text())

  await sandbox.commands.run('python3 -m http.server 8000 &>/dev/null &')
  let reply
  while ((reply = await fetch(`https://${sandbox.getHost(8000)}/word`)).status === 502) {
    await reply.body.cancel()
    await sleep(100)
  }
  console.log(await reply.text())
} finally {
  await sandbox.kill()
}
