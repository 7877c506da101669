import { Socket } from 'node:net';
import { SIGNALS } from '../../config/signals.js';
import { spawn } from '../../io/spawn.js';
import type { RunAs, User } from '../../io/user.js';
import type { Member, MemberListener, Members, MemberSpec } from '../members.js';
import { parseCheckpoint } from './greeting.js';
import { InitChild } from './init-child.js';
import { hex, InitLink } from './init-link.js';

/** In the order of `enum input` in init/init.h. */
const INPUTS = ['none', 'open', 'inherit'];

/** Each process has an init of its own, which the group's init forks: see init/group.c. */
export class InitMembers implements Members {
  #attaching: Promise<unknown> = Promise.resolve();

  constructor(
    private readonly link: InitLink,
    private readonly group: InitChild,
    private readonly executable: string,
  ) {}

  create({ index, stdin, isPiped }: MemberSpec): void {
    this.group.succession.queue([`member ${index} ${INPUTS.indexOf(stdin)} ${Number(isPiped)}`]);
  }

  async open(spec: MemberSpec, listener: MemberListener): Promise<Member | undefined> {
    const fd = await this.#attach(spec.index);
    if (fd === undefined) return undefined;
    const link = new InitLink(fd);
    const [head, saved] = [await link.nextLine(), await link.nextLine()];
    if (head === undefined || saved === undefined) return undefined;

    const [, pid = 0, outputs] = head.split(' ').map(Number);
    for (const [place, pipe] of link.descriptors.splice(0, outputs).entries())
      listener.output(place + 1, new Socket({ fd: pipe, readable: true, writable: false }));
    const [lifelineFd] = link.descriptors;
    const handover = { pid, lifelineFd, onTerminal: false, isLate: false, loss: undefined, ...parseCheckpoint(saved) };
    const child = new InitChild(link, handover, { args: spec.command, settings: settingsOf(spec) });
    let isDismissed = false;
    void link.closed.then(() => {
      if (isDismissed) return;
      child.followInit();
      listener.killed();
    });
    return {
      child,
      succession: child.succession,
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

  runAs(user: User): RunAs {
    return { prefix: [this.executable, idsOf(user)], options: { argv0: 'epitaph:run-as' } };
  }

  async admit(directory: string, uids: readonly number[]): Promise<boolean> {
    const options = { argv0: 'epitaph:admit', env: {}, stdio: ['ignore', 'ignore', 'ignore'], detached: true } as const;
    return !(await spawn(this.executable, [directory, ...uids.map(String)], options)).failed;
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

function settingsOf({ command, variables, cwd, user }: MemberSpec): string[] {
  return [
    ...Object.entries(variables).flatMap(([name, value]) => [
      // A name may be in the environment twice, and setting it would replace only the first.
      `unset ${hex(name)}`,
      ...(value === undefined ? [] : [`set ${hex(`${name}=${value}`)}`]),
    ]),
    ...command.map((word) => `argument ${hex(word)}`),
    ...(cwd === undefined ? [] : [`directory ${hex(cwd)}`]),
    ...(user ? [`user ${idsOf(user)}`] : []),
  ];
}

function idsOf({ uid, gid, groups }: User): string {
  return [uid, gid, ...groups].join(' ');
}
