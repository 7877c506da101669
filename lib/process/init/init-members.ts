import { closeSync } from 'node:fs';
import { Socket } from 'node:net';
import { Readable } from 'node:stream';
import { getSystemErrorName } from 'node:util';
import { runTool } from '../../io/spawn.js';
import { deferred } from '../../io/tasks.js';
import { Failure } from '../../log/errors.js';
import { SIGNALS } from '../../values/signals.js';
import {
  type Member,
  type MemberListener,
  type Members,
  type MemberSpec,
  type OutputSource,
  STDIN_MODES,
} from '../members.js';
import { executableOf } from '../tree/procfs.js';
import { InitChild } from './init-child.js';
import { DROPPED, InitLink, parseCheckpoint } from './init-link.js';

const INIT_GONE = 'the init of a process has gone';

/** Each process has an init of its own, which the group's init forks: see init/group.c. */
export class InitMembers implements Members {
  #attaching: Promise<unknown> = Promise.resolve();

  constructor(
    private readonly link: InitLink,
    private readonly group: InitChild,
    private readonly path: string,
  ) {}

  create({ index, stdin, isPiped, hasHooks, endsByItself, terminal, user }: MemberSpec): void {
    const { stdout, stderr, columns, rows } = terminal;
    const values = [index, STDIN_MODES.indexOf(stdin), isPiped, hasHooks, endsByItself, stdout, stderr, columns, rows];
    this.group.recovery.queue([`member ${[...values, user?.uid ?? -1].map(Number).join(' ')}`]);
  }

  async open(spec: MemberSpec, listener: MemberListener): Promise<Member | undefined> {
    if (spec.stdin === 'inherit') this.group.jobControl.refuseToSuspend();
    const fd = await this.#attach(spec.index);
    if (fd === undefined) return undefined;
    assertReceived([fd]);
    const link = new InitLink(fd);
    const [head, saved] = [await link.nextLine(), await link.nextLine()];
    if (head === 'killed' && (spec.isPiped || spec.hasHooks)) listener.outputLost(INIT_GONE);
    if (head === undefined || saved === undefined) return undefined;

    assertReceived(link.descriptors);
    const [, pid = 0, hasHooks, ...targets] = head.split(' ').map(Number);
    for (const [place, socket] of link.descriptors.splice(0, targets.length).entries()) {
      const isHookOutput = hasHooks === 1 && place === 0;
      listener.output(targets[place] ?? 2, { ...openMemberOutput(socket, listener.outputLost), isHookOutput });
    }
    const hookOutput = hasHooks ? link.descriptors.shift() : undefined;
    const [lifelineFd] = link.descriptors;
    const handover = {
      pid,
      lifelineFd,
      onTerminal: false,
      hasStartedChild: false,
      loss: undefined,
      ...parseCheckpoint(saved),
    };
    const child = new InitChild(link, handover, { args: [], cwd: spec.cwd });
    let isDismissed = false;
    void link.closed.then(() => {
      if (isDismissed) return;
      child.killAfterInit('group');
      listener.killed();
    });
    return {
      child,
      recovery: child.recovery,
      runAs: spec.user && { user: spec.user, init: executableOf(pid, this.path) },
      hookOutput,
      closeOutputs(): void {
        if (hookOutput !== undefined) closeSync(hookOutput);
        link.send(['close-outputs']);
      },
      dismiss(): Promise<void> {
        isDismissed = true;
        link.send(['exit 0']);
        return link.closed;
      },
    };
  }

  terminate(): void {
    this.group.signal(SIGNALS.SIGTERM, 'child');
  }

  grantAccess(directory: string, uids: readonly number[]): Promise<boolean> {
    const options = { argv0: 'epitaph:grant-access', env: {}, detached: true };
    return runTool(executableOf(process.ppid, this.path), [directory, ...uids.map(String)], options);
  }

  /** Attaches one member at a time, since the kernel limits the descriptors in transit. */
  #attach(index: number): Promise<number | undefined> {
    const attached = this.#attaching.then(() => {
      this.link.send([`attach ${index}`]);
      return this.link.nextDescriptor();
    });
    return (this.#attaching = attached);
  }
}

function assertReceived(descriptors: readonly number[]): void {
  if (descriptors.includes(DROPPED))
    throw new Failure('the supervisor has too many files open: raise the hard limit (ulimit -Hn)');
}

/** The sizes of `struct raw_header` and `struct formatted_header` in init/output.c. */
const RAW_HEADER_BYTES = 20;
const FORMATTED_HEADER_BYTES = 8;

/** Opens one output of a process. The member reads and writes it, and the supervisor only formats it. */
function openMemberOutput(fd: number, onLoss: MemberListener['outputLost']): OutputSource {
  const socket = new Socket({ fd, readable: true, writable: true });
  // No back-pressure is needed, since the member sends no more than it can hold itself.
  const stream = new Readable({ read: () => undefined });
  let unread: Buffer = Buffer.alloc(0);
  let hasEnded = false;
  let isFirstHeader = true;
  const nothingPending = deferred();
  let onMissed: (bytes: Buffer) => void;
  const missed = new Promise<Buffer>((resolve) => (onMissed = resolve));
  let onAck: (() => void) | undefined;

  socket.on('data', (chunk: Buffer) => {
    unread = unread.length === 0 ? chunk : Buffer.concat([unread, chunk]);
    while (unread.length >= RAW_HEADER_BYTES) {
      const [size = 0, error, isAck, isLast, isMissed] = [0, 4, 8, 12, 16].map((offset) => unread.readUInt32LE(offset));
      if (unread.length < RAW_HEADER_BYTES + size) return;
      const bytes = unread.subarray(RAW_HEADER_BYTES, RAW_HEADER_BYTES + size);
      unread = unread.subarray(RAW_HEADER_BYTES + size);
      if (isMissed) {
        onMissed(bytes);
        continue;
      }
      if (size > 0) stream.push(bytes);
      if (error) onLoss(getSystemErrorName(-error));
      if (isFirstHeader && size === 0) nothingPending.resolve();
      isFirstHeader = false;
      if (isAck) acknowledge();
      if (isLast) end();
    }
  });
  socket.on('error', () => undefined);
  socket.on('close', () => {
    if (!hasEnded || onAck) onLoss(INIT_GONE);
    acknowledge();
    end();
  });

  function acknowledge(): void {
    onAck?.();
    onAck = undefined;
  }

  function end(): void {
    if (!hasEnded) stream.push(null);
    hasEnded = true;
  }

  function show(bytes: Buffer, replaces: number): Promise<void> {
    if (socket.closed) return Promise.resolve(onLoss(INIT_GONE));
    const head = Buffer.alloc(FORMATTED_HEADER_BYTES);
    head.writeUInt32LE(bytes.length, 0);
    head.writeUInt32LE(replaces, 4);
    socket.cork();
    socket.write(head);
    socket.write(bytes);
    socket.uncork();
    return new Promise((resolve) => (onAck = resolve));
  }

  return { stream, show, missed, nothingPending: nothingPending.promise };
}
