import { closeSync, fstatSync, openSync, readFileSync, readlinkSync } from 'node:fs';
import { attempt } from '../log/errors.js';
import { numberedEntries } from './tree/procfs.js';

const O_PATH = 0o10000000;

/**
 * This Node's copies of the descriptors and the directory that the caller gave for the child. init/child.c says why
 * they must be closed.
 */
export class Inheritance {
  #needsDirectory = true;

  constructor(private readonly descriptors: number[]) {}

  markDirectoryUnused(): void {
    this.#needsDirectory = false;
  }

  /** Returns whether it has left the working directory too. */
  letGo(): boolean {
    for (const fd of this.descriptors.splice(0)) attempt(() => (fd > 2 ? closeSync(fd) : replaceStdio(fd)));
    if (!this.#needsDirectory) attempt(() => process.chdir('/'));
    return !this.#needsDirectory;
  }
}

/**
 * Node has no dup2, but each open takes the lowest free number. An O_PATH descriptor does not hold a pipe open, and yet
 * /proc still shows which pipe it was.
 */
function replaceStdio(fd: number): void {
  const handle = fstatSync(fd).isFIFO() ? attempt(() => openSync(`/proc/self/fd/${fd}`, O_PATH)) : undefined;
  closeSync(fd);
  if (handle === undefined) return void (attempt(() => openSync('/dev/null', 'r+')) ?? openSync('/', 'r'));
  openSync(`/proc/self/fd/${handle}`, O_PATH);
  closeSync(handle);
}

/**
 * For the npm package: lists the descriptors above 2 that the caller passed to this Node, where /proc shows them. Call it
 * before opening any file. Node's own are event descriptors and pipes with both ends open, so a caller's descriptor of
 * those kinds is missed.
 */
export function inheritedDescriptors(): number[] {
  const open = numberedEntries('/proc/self/fd')
    .filter((fd) => fd > 2)
    .map((fd) => ({ fd, target: targetOf(fd) }));
  const isNodesOwn = (target: string): boolean =>
    target.startsWith('anon_inode:') ||
    (target.startsWith('pipe:') && open.filter((other) => other.target === target).length > 1);
  return open.filter(({ target }) => target !== '' && !isNodesOwn(target)).map(({ fd }) => fd);
}

/** For the npm package: lists the descriptors that this Node may close once the child has them. */
export function closableDescriptors(stdio: readonly number[], inherited: readonly number[]): number[] {
  // What Node's own options or a preloaded module have opened looks inherited, and is still in use.
  const options = [...process.execArgv, process.env.NODE_OPTIONS].join(' ');
  const mayHaveOwnFiles =
    process.channel !== undefined || /(^|\s)(-r|--require|--import|--inspect|--\S*loader)/.test(options);
  const all = [...stdio, ...(mayHaveOwnFiles ? [] : inherited)];
  // A child inherits no fcntl lock, so the wrapper has to keep any that the caller took. Any close of that file would
  // drop it.
  const locked = [...stdio, ...inherited].filter((fd) =>
    attempt(() => readFileSync(`/proc/self/fdinfo/${fd}`, 'utf8').includes('POSIX')),
  );
  return all.filter((fd) => !locked.some((other) => targetOf(other) === targetOf(fd)));
}

function targetOf(fd: number): string {
  return attempt(() => readlinkSync(`/proc/self/fd/${fd}`)) ?? '';
}
