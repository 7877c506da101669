import { Socket } from 'node:net';
import { SIGNALS } from '../../config/signals.js';
import { spawn } from '../../io/spawn.js';
import type { User } from '../../io/user.js';
import { Failure } from '../../log/errors.js';
import { type Member, type MemberListener, type Members, type MemberSpec, STDIN_MODES } from '../members.js';
import { hasOwnProcfs } from '../tree/procfs.js';
import { parseCheckpoint } from './greeting.js';
import { InitChild } from './init-child.js';
import { DROPPED, hex, InitLink } from './init-link.js';

/** Each process has an init of its own, which the group's init forks: see init/group.c. */
export class InitMembers implements Members {
  #attaching: Promise<unknown> = Promise.resolve();

  constructor(
    private readonly link: InitLink,
    private readonly group: InitChild,
    private readonly path: string,
  ) {}

  create({ index, stdin, isPiped }: MemberSpec): void {
    this.group.succession.queue([`member ${index} ${STDIN_MODES.indexOf(stdin)} ${Number(isPiped)}`]);
  }

  async open(spec: MemberSpec, listener: MemberListener): Promise<Member | undefined> {
    if (spec.stdin === 'inherit') this.group.jobControl.refuseToSuspend();
    const fd = await this.#attach(spec.index);
    if (fd === undefined) return undefined;
    assertReceived([fd]);
    const link = new InitLink(fd);
    const [head, saved] = [await link.nextLine(), await link.nextLine()];
    if (head === undefined || saved === undefined) return undefined;

    assertReceived(link.descriptors);
    const [, pid = 0, outputs] = head.split(' ').map(Number);
    for (const [place, pipe] of link.descriptors.splice(0, outputs).entries())
      listener.output(place + 1, new Socket({ fd: pipe, readable: true, writable: false }));
    const [lifelineFd] = link.descriptors;
    const handover = { pid, lifelineFd, onTerminal: false, isLate: false, loss: undefined, ...parseCheckpoint(saved) };
    const child = new InitChild(link, handover, { args: spec.command, settings: () => settingsOf(spec) });
    let isDismissed = false;
    void link.closed.then(() => {
      if (isDismissed) return;
      child.followInit('group');
      listener.killed();
    });
    return {
      child,
      succession: child.succession,
      runAs: spec.user && {
        prefix: [this.#fileOf(pid), idsOf(spec.user), spec.cwd ?? ''],
        options: { argv0: 'epitaph:run-as', cwd: undefined },
      },
      closeOutputs: () => link.send(['hush']),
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

  async admit(directory: string, uids: readonly number[]): Promise<boolean> {
    const options = { argv0: 'epitaph:admit', env: {}, stdio: ['ignore', 'ignore', 'ignore'], detached: true } as const;
    return !(await spawn(this.#fileOf(process.ppid), [directory, ...uids.map(String)], options)).failed;
  }

  /** The file that an init runs. By now our path may lead to none, or to one that another user has put there. */
  #fileOf(init: number): string {
    return hasOwnProcfs() ? `/proc/${init}/exe` : this.path;
  }

  /** One at a time, since only so many descriptors may be on their way. */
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

function settingsOf({ command, variables, cwd, user }: MemberSpec): string[] {
  return [
    ...Object.entries(variables).flatMap(([name, value]) => [
      // A name may be in the environment twice, and setting it would replace only the first.
      `unset ${hex(name)}`,
      ...(value === undefined ? [] : [`set ${hex(`${name}=${value}`)}`]),
    ]),
    ...command.map((word) => `argument ${hex(word)}`),
    // The user may be let in where we are not.
    ...(user ? [`user ${idsOf(user)}`] : []),
    ...(cwd === undefined ? [] : [`directory ${hex(cwd)}`]),
  ];
}

function idsOf({ uid, gid, groups }: User): string {
  return [uid, gid, ...groups].join(' ');
}
