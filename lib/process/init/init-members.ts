import { closeSync } from 'node:fs';
import { SIGNALS } from '../../config/signals.js';
import { holdDirectory } from '../../io/held-directory.js';
import { spawn } from '../../io/spawn.js';
import type { RunAs, User } from '../../io/user.js';
import { Failure } from '../../log/errors.js';
import { type Member, type MemberListener, type Members, type MemberSpec, STDIN_MODES } from '../members.js';
import { hasOwnProcfs } from '../tree/procfs.js';
import { parseCheckpoint } from './greeting.js';
import { InitChild } from './init-child.js';
import { DROPPED, hex, InitLink } from './init-link.js';
import { INIT_GONE, openMemberOutput } from './member-output.js';

/** Each process has an init of its own, which the group's init forks: see init/group.c. */
export class InitMembers implements Members {
  #attaching: Promise<unknown> = Promise.resolve();

  constructor(
    private readonly link: InitLink,
    private readonly group: InitChild,
    private readonly path: string,
  ) {}

  create({ index, stdin, isPiped, hasHooks, endsByItself }: MemberSpec): void {
    const flags = [isPiped, hasHooks, endsByItself].map(Number).join(' ');
    this.group.succession.queue([`member ${index} ${STDIN_MODES.indexOf(stdin)} ${flags}`]);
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
      const isOfHooks = hasHooks === 1 && place === 0;
      listener.output(targets[place] ?? 2, { ...openMemberOutput(socket, listener.outputLost), isOfHooks });
    }
    const hookOutput = hasHooks ? link.descriptors.shift() : undefined;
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
      runAs: spec.user && runAsOf(this.#fileOf(pid), spec.user, spec.cwd),
      hookOutput,
      closeOutputs(): void {
        if (hookOutput !== undefined) closeSync(hookOutput);
        link.send(['hush']);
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

/** The user enters the directory, since we may not be let in. One that has lost its path can only be inherited from us. */
function runAsOf(init: string, user: User, cwd: string | undefined): RunAs {
  const hasPath = (): boolean => cwd === undefined || holdDirectory(cwd) === cwd;
  return {
    get prefix(): string[] {
      return [init, idsOf(user), (hasPath() && cwd) || ''];
    },
    get options(): RunAs['options'] {
      return { argv0: 'epitaph:run-as', ...(hasPath() && { cwd: undefined }) };
    },
  };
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
