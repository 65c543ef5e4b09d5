// Runs once in a new Deno kernel. The block keeps its names out of the cells' scope.
{
  const { createRequire } = await import('node:module')
  globalThis.require = createRequire(`${Deno.cwd()}/`)

  // The kernel passes on console's output some time later, perhaps after the cell has ended, and
  // other output never. So both go straight to the server's pipes.
  for (const name of ['stdout', 'stderr']) {
    const pipe = Deno.openSync(`/dev/${name}`, { write: true })
    const writeSync = (bytes) => {
      for (let done = 0; done < bytes.length; ) done += pipe.writeSync(bytes.subarray(done))
      return bytes.length
    }
    Object.assign(Deno[name], { writeSync, write: async (bytes) => writeSync(bytes) })
  }
  const { Console } = await import('node:console')
  globalThis.console = new Console(process.stdout, process.stderr)

  const assign = (pairs) => {
    for (const [name, value] of pairs) {
      if (value === undefined) Deno.env.delete(name)
      else Deno.env.set(name, value)
    }
  }
  let beforeLoan = []
  globalThis[Symbol.for('airlock')] = {
    adopt: assign,
    lend(pairs) {
      beforeLoan = pairs.map(([name]) => [name, Deno.env.get(name)])
      assign(pairs)
    },
    restore: () => assign(beforeLoan),
  }
}
