// What a platform's tests need on this host, and the files that go to the guest.
import { execFileSync } from 'node:child_process';
import { existsSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import { ARCHITECTURES } from '../../../tools/build/toolchain.js';
import { needsProgram, root } from '../pod.js';
import { program } from '../programs.js';
import { runEngine, whyNoEngine, withFolder } from './engines.js';

const guest = join(root, 'test/support/platforms/guest');
const compilerFor = (arch) => (arch === process.arch ? 'cc' : `${ARCHITECTURES[arch].triplet}-gcc`);

function executableFor(arch) {
  if (arch === process.arch) return join(root, 'dist/epitaph');
  execFileSync('npm', ['run', '--silent', 'build', '--', '--arch', arch], { cwd: root, stdio: ['ignore', 2, 2] });
  return join(root, `dist/epitaph-linux-${arch}`);
}

/**
 * Calls `use` with a function that runs the engine, and resolves with `{ result }` or with `{ skip: REASON }`.
 * `idle` is a command for the engine that does nothing. If even that fails, the fault is the host's and not epitaph's.
 */
export async function onPlatform({ engine, arch = process.arch, idle }, use) {
  const skip =
    whyNoEngine(engine) ??
    (existsSync(join(root, 'dist/epitaph')) ? needsProgram(compilerFor(arch)).skip : 'dist/epitaph was not built');
  if (skip) return { skip };

  const files = {
    ...Object.fromEntries(readdirSync(guest).map((name) => [name, join(guest, name)])),
    epitaph: executableFor(arch),
    threads: program('threads', { compiler: compilerFor(arch), flags: ['-static', '-pthread'] }),
  };
  return withFolder(files, async (folder) => {
    const run = (flags, command) => runEngine(engine, [...flags, folder, ...command]);
    const result = await use(run);
    if (result.hasRun) return { result };
    const { exitCode, stderr } = await run(idle.flags, idle.command);
    return exitCode === 0 ? { result } : { skip: `${engine} fails on this host: ${stderr.trim().split('\n').at(-1)}` };
  });
}
