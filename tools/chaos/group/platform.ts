import { appendFileSync, closeSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { basename, join } from 'node:path';
import { setTimeout as pause } from 'node:timers/promises';
import { join as shellJoin } from 'shlex';
import { Sandbox, script } from '../sandbox.js';
import { canLimitMemory, MemoryLimit } from './memory-limit.js';
import type { Fault, Member, Plan, Writer } from './plan.js';
import { openPipe, read } from './reader.js';
import { fileOf, type Stream, streamsOf } from './streams.js';

const POLL_MS = 5;

/** What a group leaves behind. */
export interface Evidence {
  plan: Plan;
  streams: Stream[];
  /** Written by the processes and the platform, in the order in which things happened. */
  journal: string[];
  /** What the reader got from each descriptor of `up`. The two are the same if they were merged. */
  output: Record<1 | 2, string>;
  code: number;
  /** It was still running when patience ran out. */
  isStuck: boolean;
  hadTerm: boolean;
  /** How many processes the kernel killed. It is undefined if there was no limit. */
  memoryKills: number | undefined;
}

export async function runGroup(plan: Plan, epitaph: readonly string[], patienceMs: number): Promise<Evidence> {
  const directory = mkdtempSync(join(tmpdir(), 'epitaph-chaos-'));
  try {
    return await new Platform(plan, directory).run(epitaph, patienceMs);
  } finally {
    rmSync(directory, { recursive: true, force: true });
  }
}

/** Runs one `up`, reads its output, and does to it what the plan says. */
class Platform {
  constructor(
    private readonly plan: Plan,
    private readonly directory: string,
  ) {}

  async run(epitaph: readonly string[], patienceMs: number): Promise<Evidence> {
    const { plan, directory } = this;
    const { reader, isUnderShell, memoryMiB } = plan;
    const streams = streamsOf(plan);
    for (const [file, text] of streams.flatMap(({ pieces }) => [...pieces])) this.write(file, text);
    this.write('up.json', JSON.stringify(fileFor(plan)));
    this.write('journal', '');

    const limit = memoryMiB && canLimitMemory ? new MemoryLimit(basename(directory), memoryMiB) : undefined;
    const stdout = openPipe(join(directory, 'stdout'));
    const stderr = reader.isMerged ? stdout : openPipe(join(directory, 'stderr'));
    const stage = ['sh', script('group/stage.sh'), ...(isUnderShell ? ['under-shell'] : [])];
    const up = new Sandbox([...stage, ...epitaph, 'up', 'up.json'], {
      prefix: limit?.prefix,
      isUnderShell,
      cwd: directory,
      env: { PATH: process.env.PATH, TMPDIR: directory },
      stdio: ['ignore', stdout[1], stderr[1]],
    });
    for (const [, writing] of new Set([stdout, stderr])) closeSync(writing);

    let isStuck = false;
    const patience = setTimeout(() => {
      isStuck = true;
      void up.signal('SIGKILL');
    }, patienceMs);
    const leave = (): void => this.note('reader leaves');
    const out = read(stdout[0], reader, leave);
    const err = reader.isMerged ? out : read(stderr[0], { msPerKiB: reader.msPerKiB }, leave);
    const faults = plan.faults.map((fault) => this.inflict(up, fault));
    const code = await up.exited.finally(() => clearTimeout(patience));
    await Promise.all(faults);
    return {
      plan,
      streams,
      output: { 1: withoutLastLines(await out), 2: withoutLastLines(await err) },
      journal: this.journal().trim().split('\n'),
      code,
      isStuck,
      hadTerm: up.signals.includes('SIGTERM'),
      memoryKills: await limit?.remove(),
    };
  }

  private async inflict(up: Sandbox, { kind, when, afterMs, barrage }: Fault): Promise<void> {
    while (up.code === undefined && !this.journal().includes(when)) await pause(POLL_MS);
    for (let left = barrage ?? 1; left > 0 && up.code === undefined; left--) {
      await pause(afterMs);
      if (kind === 'supervisor') await up.killSupervisor(() => this.note('up loses its supervisor'));
      else await up.signal('SIGTERM');
    }
    if (barrage) this.write('calm', '');
  }

  private note(line: string): void {
    appendFileSync(join(this.directory, 'journal'), `${line}\n`);
  }

  private journal(): string {
    return readFileSync(join(this.directory, 'journal'), 'utf8');
  }

  private write(file: string, text: string): void {
    writeFileSync(join(this.directory, file), text, 'latin1');
  }
}

/** The report of a failed run repeats some lines on purpose. */
function withoutLastLines(output: string): string {
  return output.replace(/^The last lines of \w+:\n( {2}.*\n?)*/m, '');
}

function fileFor({ members }: Plan): object {
  const named = (role: Member['role']): string[] =>
    members.filter((member) => member.role === role).map(({ name }) => name);
  const entryOf = (member: Member): [string, object] => {
    const { name, options, hook } = member;
    const hooks = hook && { [hook.key]: `exec:${shellJoin(commandOf(hook))}` };
    return [name, { command: commandOf(member), ...options, ...hooks }];
  };
  return {
    keystones: named('keystone'),
    sidecars: named('sidecar'),
    processes: Object.fromEntries(members.map(entryOf)),
  };
}

function commandOf(writer: Writer): string[] {
  const steps = writer.steps.map((step) =>
    typeof step === 'string' ? step : `${step.isEndless ? 'flood' : 'write'}:${fileOf(writer, step)}`,
  );
  return ['sh', script('group/writer.sh'), writer.name, String(writer.onTerm), ...steps];
}
