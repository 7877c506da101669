// npm start: a client, the server that it needs and a log shipper, each under a wrapper of its own, all started at once.
import { existsSync, mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { execa } from 'execa';
import { dist, root } from './build/paths.js';
import { freePort } from './free-port.js';

const hasExecutable = existsSync(join(dist, 'epitaph'));
const [program, ...programArgs] = hasExecutable
  ? ([join(dist, 'epitaph')] as const)
  : ([process.execPath, join(dist, 'npm/epitaph.cjs')] as const);
if (!hasExecutable) console.log('Using the npm package, which has no init: it reaps no orphans and is not for PID 1.');

const directory = mkdtempSync(join(tmpdir(), 'epitaph-demo-'));
const logFile = join(directory, 'server.log');
const port = String(await freePort());
const roles = { EPITAPH_KEYSTONES: 'client', EPITAPH_SIDECARS: 'shipper,server' };
const env = { ...roles, EPITAPH_GRAVEYARD: join(directory, 'graveyard') };
const wrappers = {
  client: ['--', 'node', 'client.mjs', port],
  server: ['--ready', `tcp://127.0.0.1:${port}`, '--', 'node', 'server.mjs', port, logFile],
  shipper: ['--stop-delay', '1s', '--', 'node', 'shipper.mjs', logFile],
};

async function epitaph(...args: string[]): Promise<number> {
  const options = { env, cwd: join(root, 'examples/demo'), reject: false } as const;
  const { exitCode } = await execa(program, [...programArgs, ...args], { ...options, stdio: ['ignore', 1, 2] });
  return exitCode ?? 1;
}

for (const [name, value] of Object.entries(roles)) console.log(`$ export ${name}=${value}`);
for (const [name, args] of Object.entries(wrappers)) console.log(`$ epitaph --name ${name} ${args.join(' ')} &`);
console.log();
const codes = await Promise.all(Object.entries(wrappers).map(([name, args]) => epitaph('--name', name, ...args)));
for (const name of Object.keys(wrappers)) {
  const tombstone = join(env.EPITAPH_GRAVEYARD, name);
  if (existsSync(tombstone)) console.log(`\n$ cat graveyard/${name}\n${readFileSync(tombstone, 'utf8').trimEnd()}`);
}
console.log('\n$ epitaph status');
codes.push(await epitaph('status'));
rmSync(directory, { recursive: true });
process.exitCode = codes.find((code) => code !== 0) ?? 0;
