import { execFileSync, spawnSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import { existsSync, mkdirSync, readFileSync, realpathSync, renameSync, rmSync } from 'node:fs';
import { isAbsolute, join } from 'node:path';
import { cache, root } from './paths.js';

export const ARCHITECTURES = {
  x64: { triplet: 'x86_64-linux-gnu', loader: 'ld-linux-x86-64.so.2' },
  arm64: { triplet: 'aarch64-linux-gnu', loader: 'ld-linux-aarch64.so.1' },
};
export type Architecture = keyof typeof ARCHITECTURES;

/** The libraries that Node links against, which the executable therefore carries. */
export const LIBRARIES = ['libc.so.6', 'libdl.so.2', 'libgcc_s.so.1', 'libm.so.6', 'libpthread.so.0', 'libstdc++.so.6'];

/** The first glibc with the `files` and `dns` name services built in. Older ones would load them from the image. */
const OLDEST_GLIBC = 'GLIBC_2.34';

/** This machine lacks something. The message says what, and how to get it. */
export class MissingTool extends Error {}

export interface Toolchain {
  arch: Architecture;
  compiler: string;
  strip: string;
  /** Maps the name of each part in the executable to a file on this machine. */
  runtime: Map<string, string>;
}

export function findToolchain(arch: string): Toolchain {
  if (process.platform !== 'linux') throw new MissingTool('it is built on Linux only');
  if (!isArchitecture(arch)) throw new MissingTool(`it is built for x64 and arm64, not for ${arch}`);
  const { triplet, loader } = ARCHITECTURES[arch];
  const native = arch === process.arch;
  const compiler = native ? process.env.CC || 'cc' : `${triplet}-gcc`;
  const strip = native ? 'strip' : `${triplet}-strip`;
  const advice = `on Debian, install ${native ? 'build-essential' : `g++-${triplet.replace('_', '-')}`}`;

  for (const tool of [compiler, strip]) {
    if (spawnSync(tool, ['--version']).status !== 0) throw new MissingTool(`it needs ${tool}; ${advice}`);
  }
  const locate = (name: string): string => {
    const path = run(compiler, [`-print-file-name=${name}`]).trim();
    if (!isAbsolute(path)) throw new MissingTool(`it needs ${name}, which ${compiler} does not find; ${advice}`);
    return realpathSync(path);
  };
  locate('rcrt1.o');
  locate('libc.a');
  if (!readFileSync(locate('libc.so.6')).includes(OLDEST_GLIBC)) {
    throw new MissingTool('it needs glibc 2.34 or later; build it with the Dockerfile');
  }
  const runtime = new Map([['loader', locate(loader)], ...LIBRARIES.map((name) => [name, locate(name)] as const)]);
  return { arch, compiler, strip, runtime };
}

/**
 * Returns the directory of the pinned Node's package. It is fetched if npm has not installed it, as for another
 * architecture, or if the installed version is not the pinned one.
 */
export function nodePackage(arch: string): string {
  const name = `node-linux-${arch}`;
  const { version, integrity } = lockedPackage(name);
  const installed = ['tools/toolchain/node_modules', 'node_modules']
    .map((modules) => join(root, modules, name))
    .find(existsSync);
  if (installed && versionOf(installed) === version) return installed;
  if (!installed && arch === process.arch) throw new MissingTool(`it needs the optional package ${name}; run npm ci`);

  const directory = join(cache, `${name}-${version}`);
  if (existsSync(directory)) return directory;

  const download = `${directory}.download`;
  mkdirSync(download, { recursive: true });
  const tarball = join(download, run('npm', ['pack', '--silent', `${name}@${version}`], download).trim());
  if (`sha512-${createHash('sha512').update(readFileSync(tarball)).digest('base64')}` !== integrity) {
    throw new Error(`${tarball} does not have the checksum that package-lock.json gives for it`);
  }
  run('tar', ['-xzf', tarball, 'package/bin/node', 'package/LICENSE'], download);
  renameSync(join(download, 'package'), directory);
  rmSync(download, { recursive: true });
  return directory;
}

export function run(program: string, args: string[], cwd = root): string {
  return execFileSync(program, args, { cwd, encoding: 'utf8', stdio: ['ignore', 'pipe', 'inherit'] });
}

function versionOf(directory: string): string {
  return (JSON.parse(readFileSync(join(directory, 'package.json'), 'utf8')) as { version: string }).version;
}

function isArchitecture(arch: string): arch is Architecture {
  return Object.hasOwn(ARCHITECTURES, arch);
}

interface LockedPackage {
  version: string;
  integrity: string;
}

function lockedPackage(name: string): LockedPackage {
  const lock = readFileSync(join(root, 'package-lock.json'), 'utf8');
  const { packages } = JSON.parse(lock) as { packages: Record<string, LockedPackage> };
  const locked = Object.entries(packages).find(([path]) => path.endsWith(`node_modules/${name}`));
  if (!locked) throw new Error(`package-lock.json does not list ${name}`);
  return locked[1];
}
