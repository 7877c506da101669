// Plays the steps of a plan on the real Docker, in one of three ways, and records what the services' own programs did.
import { chmodSync, existsSync, mkdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import type { Started } from '../../test/support/e2e/background.js';
import { Project } from '../../test/support/e2e/compose.js';
import { eventually, type Scope } from '../../test/support/e2e/engines.js';
import { tagOf } from '../../test/support/e2e/images.js';
import { type Call, FIRST_TESTS, LINT, type Plan, type Step, type Work } from './plan.js';

export const WAYS = ['plain', 'override', 'command'] as const;
export type Way = (typeof WAYS)[number];

export interface Outcome {
  /** One for each call. */
  codes: (number | undefined)[];
  /** The lines `begin NAME` and `end NAME CODE`. */
  journal: string[];
  /** The containers of the servers that run afterwards. */
  serving: string[];
  output: string;
  hang: string | undefined;
}

const SCRIPTS = {
  'work.sh': `echo "begin $1" >>/work/journal
    while [ "$3" ] && [ ! -e /work/told ]; do sleep 0.1; done
    sleep 0.2; echo "end $1 $2" >>/work/journal; exit $2`,
  'serve.sh': `trap 'rm -f /work/$HOSTNAME /tmp/ready; exit 0' TERM
    : >/tmp/ready; : >/work/$HOSTNAME; sleep 3600 & wait`,
};
const SERVER = /^(db|app)-\d+$/;

export class Player {
  private readonly project: Project;
  private readonly roles: string[];

  constructor(
    scope: Scope,
    private readonly plan: Plan,
    readonly way: Way,
  ) {
    this.project = new Project(scope, undefined, servicesOf(plan, way));
    this.roles = [`--keystones=${plan.kind === 'job' ? 'tests' : 'app'}`, '--sidecars=db'];
    for (const directory of ['work', 'tests']) mkdirSync(this.path(directory));
    chmodSync(this.path('work'), 0o777);
    for (const [name, text] of Object.entries(SCRIPTS)) writeFileSync(this.path('work', name), text);
    this.setTests(FIRST_TESTS);
  }

  /** The override is made once, and has to stay right whatever comes. */
  async prepare(): Promise<void> {
    const { code, output } = await this.project.compose('build', 'tests').done;
    if (code !== 0) throw new Error(output);
    if (this.way === 'override') await this.project.inject(...this.roles);
  }

  async play({ calls, migrationCode, slow, tests }: Step): Promise<Outcome> {
    this.setTests(tests);
    writeFileSync(this.path('.env'), slow ? `CPUS_${slow}=0.02\n` : '');
    writeFileSync(this.path('work', 'migration'), String(migrationCode));
    writeFileSync(this.path('work', 'journal'), '');
    rmSync(this.path('work', 'told'), { force: true });
    const outcome: Outcome = { codes: [], journal: [], serving: [], output: '', hang: undefined };
    try {
      const results = await this.call(calls);
      outcome.output = results.map(({ output }) => output).join('\n');
      outcome.codes = results.map(({ code }) => code);
      const containers = await this.settle();
      outcome.serving = [...containers].flatMap(([name, { state }]) => (isRunning(state) ? name : [])).sort();
      // Plain compose has no `up` that returns with the result of a job whose database stays.
      if (this.way === 'plain' && isJobUp(calls[0]))
        outcome.codes[0] ||= Number([...containers].find(([name]) => name.startsWith('tests-'))?.[1].state);
    } catch (error) {
      outcome.hang = `${(error as Error).message}\n${(await this.project.compose('logs').done).output}`;
    }
    return { ...outcome, journal: this.journal() };
  }

  private async call([call, ...later]: Call[]): Promise<Awaited<Started['done']>[]> {
    if (!call) return [];
    const { done } = this.start(call);
    if (later.length === 0) return [await done];
    let hasEnded = false;
    void done.catch(() => undefined).then(() => (hasEnded = true));
    const begin = `begin ${call.work?.name}`;
    await eventually(begin, () => Promise.resolve(hasEnded || this.journal().includes(begin)));
    const results = await this.call(later);
    writeFileSync(this.path('work', 'told'), '');
    return [await done, ...results];
  }

  private start(call: Call): Started {
    if (this.way === 'command') return this.project.epitaph(...this.roles, ...call.words);
    const flags = this.way === 'plain' ? ['--detach'] : ['--abort-on-container-failure', '--exit-code-from=tests'];
    return this.project.compose(...call.words, ...(isJobUp(call) ? flags : []));
  }

  /** Waits until only servers run, and the program of each of them has begun. */
  private settle(): ReturnType<Project['containers']> {
    return eventually('the containers to settle', async () => {
      const all = await this.project.containers();
      const running = [...all].filter(([, { state }]) => isRunning(state));
      return (
        running.every(([name, { hostname }]) => SERVER.test(name) && existsSync(this.path('work', hostname))) && all
      );
    });
  }

  private setTests(work: Work): void {
    writeFileSync(
      this.path('tests', 'Dockerfile'),
      `FROM ${tagOf('busybox')}\nCMD ${JSON.stringify(commandOf(work))}\n`,
    );
  }

  private journal(): string[] {
    return readFileSync(this.path('work', 'journal'), 'utf8').split('\n').filter(Boolean);
  }

  private path(...parts: string[]): string {
    return join(this.project.dir, ...parts);
  }
}

function isRunning(state: number | string): boolean {
  return typeof state === 'string' && state !== 'created';
}

function isJobUp(call: Call | undefined): boolean {
  return call?.words[0] === 'up' && call.work !== undefined;
}

function commandOf({ name, code }: Work): string[] {
  return ['sh', '/work/work.sh', name, String(code)];
}

/** Plain compose gets as depends_on what the other two ways get from the roles and from birth-deps. */
function servicesOf({ kind, readiness, migrationBy, withOptions }: Plan, way: Way): object {
  const service = (name: string, keys: object, options: object = {}): object => {
    const isMigrated = ['app', 'tests'].includes(name);
    const asEdge = way === 'plain' || migrationBy === 'depends_on';
    return {
      image: name === 'tests' ? undefined : tagOf('busybox'),
      volumes: ['./work:/work'],
      cpus: `\${CPUS_${name}:-0}`,
      // At 0.02 of a processor, a shell needs longer than Docker's default to act on a TERM.
      stop_grace_period: '30s',
      depends_on: {
        ...(way === 'plain' && name !== 'db' && { db: { condition: 'service_started' } }),
        ...(isMigrated && asEdge && { migrate: { condition: 'service_completed_successfully' } }),
      },
      'x-epitaph': {
        ...options,
        ...(withOptions.includes(name) && { leftovers: 'stop' }),
        ...(isMigrated && !asEdge && { 'birth-deps': 'migrate:succeeded' }),
      },
      ...keys,
    };
  };
  const server = { command: ['sh', '/work/serve.sh'], restart: kind === 'stack' ? 'unless-stopped' : 'no' };
  const interval = readiness === 'healthcheck' ? '1s' : '20s';
  const healthcheck = { test: ['CMD', 'test', '-e', '/tmp/ready'], interval, retries: 100 };
  return {
    db: service(
      'db',
      { ...server, ...(readiness.endsWith('healthcheck') && { healthcheck }) },
      readiness === 'ready' ? { ready: 'file:///tmp/ready' } : {},
    ),
    migrate: service('migrate', { command: ['sh', '-c', 'exec sh /work/work.sh migrate $$(cat /work/migration)'] }),
    app: service('app', server),
    tests: service('tests', { build: 'tests', profiles: kind === 'job' ? [] : ['test'] }),
    lint: service('lint', { command: commandOf(LINT), profiles: ['lint'] }),
  };
}
