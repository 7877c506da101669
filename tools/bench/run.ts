import { execFileSync } from 'node:child_process';
import { existsSync } from 'node:fs';
import { cpus, loadavg, release } from 'node:os';
import { resolve } from 'node:path';
import { Argument, Command } from 'commander';
import { whyNoCluster } from '../../test/support/e2e/engines.js';
import { cold, whyNoMachine } from './cold.js';
import { crowd } from './crowd.js';
import { entry, whyNoEntry } from './entry.js';
import { file } from './file.js';
import { handoff } from './handoff.js';
import { idle } from './idle.js';
import { inject } from './inject.js';
import { job } from './job.js';
import { memory } from './memory.js';
import { writeSection } from './page.js';
import { pod } from './pod.js';
import { recovery } from './recovery.js';
import { formatMarkdown, tabulate } from './report.js';
import { scale } from './scale.js';
import { describeTarget, type Results, type Section, type Settings } from './section.js';
import { signal } from './signal.js';
import { start } from './start.js';
import { epitaph, NAMED, otherInits, pinnedNode, type Wrapper } from './subjects.js';
import { up } from './up.js';
import { webhook } from './webhook.js';

const SECTIONS: Record<string, Section> = {
  start: { summary: 'Wrapping a command that does nothing', measure: start },
  signal: { summary: 'Passing on a signal', measure: signal },
  handoff: { summary: 'Acting on an exit, a kill or an open port', measure: handoff },
  recovery: { summary: 'Replacing a supervisor', measure: recovery },
  memory: { summary: 'Memory while the child runs', measure: memory },
  entry: { summary: 'A whole entry point. Needs root, gosu and wait-for-it.', measure: entry, whyNot: whyNoEntry },
  idle: { summary: 'Wake-ups and growth while nothing happens', measure: idle, inBackground: true },
  crowd: { summary: 'One wrapper among a hundred', measure: crowd },
  scale: { summary: 'Ten times the tombstones, peers, pods or processes', measure: scale },
  up: { summary: 'A group of processes, beside supervisord and s6', measure: up },
  file: { summary: 'The size of the executable', measure: file },
  inject: { summary: 'Rewriting a large manifest', measure: inject },
  webhook: { summary: 'Admitting pods', measure: webhook },
  cold: { summary: 'The smallest memory limit. Needs ENGINES.', measure: cold, whyNot: whyNoMachine },
  pod: { summary: 'The cost of a wrapper in a pod. Needs E2E_KUBE_CONTEXT.', measure: pod, whyNot: whyNoCluster },
  job: { summary: 'A whole Job. Needs E2E_KUBE_CONTEXT.', measure: job, whyNot: whyNoCluster },
};
const sections = Object.entries(SECTIONS);
const names = Object.keys(SECTIONS);

const command = new Command('npm run bench --')
  .description('Measures dist/epitaph beside its peers.')
  .addArgument(new Argument('[SECTION...]', 'By default, those that need no engine.').choices([...names, 'all']))
  .option('--kubexit <PATH>', 'A kubexit binary to measure as well.', (path) => resolve(path))
  .option('--quick', 'A tenth of the samples and of the idle time.')
  .option('--write', 'Put the results into docs/performance.md and its chart.')
  .addHelpText('after', `\nSections:\n${sections.map(([name, it]) => `  ${name.padEnd(10)}${it.summary}`).join('\n')}`)
  .parse();
const { kubexit, quick, write } = command.opts<{ kubexit?: string; quick?: true; write?: true }>();
if (!existsSync(epitaph)) command.error('dist/epitaph was not built: the benchmark takes Linux and a C compiler');
if (kubexit !== undefined && !existsSync(kubexit)) command.error(`--kubexit: there is no ${kubexit}`);

const leaveOut = (what: string, why: string): void => console.log(`Left out ${what}: ${why}.\n`);

function findWrappers(): Wrapper[] {
  const wrappers: Wrapper[] = [[NAMED, epitaph]];
  if (kubexit === undefined) leaveOut('kubexit', '--kubexit was not given');
  else wrappers.push(['kubexit', kubexit]);
  if (!otherInits.some(([subject]) => subject === 'tini')) leaveOut('tini', 'it is not in /usr/bin');
  return wrappers;
}

function describeMachine(): string {
  const node = execFileSync(pinnedNode(), ['--version'], { encoding: 'utf8' }).trim();
  const kernel = /^\d+\.\d+/.exec(release())?.[0];
  const cores = `${cpus().length} ${process.arch} cores (${cpus()[0]?.model})`;
  return `Measured on ${cores}, Linux ${kernel}, Node ${node}, at a load of ${loadavg()[0]?.toFixed(1)}${quick ? ', with `--quick`' : ''}.`;
}

const settings: Settings = {
  scaled: (count) => (quick ? Math.ceil(count / 10) : count),
  wrappers: findWrappers(),
};
const verdicts: string[][] = [];

/** A section that fails does not cost the others their results. */
const attempt = (section: Section): Promise<Results | Error> =>
  section.measure(settings).catch((error: Error) => error);

async function report(name: string, results: Results | Error): Promise<void> {
  if (results instanceof Error) {
    console.error(`The section ${name} failed: ${results.message}\n`);
    process.exitCode = 1;
    return;
  }
  const tables = await Promise.all(results.tables.map((it) => formatMarkdown('unit' in it ? tabulate(it) : it)));
  console.log(tables.join('\n'));
  verdicts.push(...results.targets.map((target) => [name, ...describeTarget(target)]));
  if (write) await writeSection(name, [...tables, describeMachine()].join('\n'));
}

const asked = command.args;
const chosen = sections
  .filter(([name, { whyNot }]) => (asked.length === 0 ? !whyNot : asked.includes('all') || asked.includes(name)))
  .filter(([name, { whyNot }]) => {
    const obstacle = whyNot?.();
    if (obstacle) leaveOut(`the section ${name}`, obstacle);
    return !obstacle;
  });
const background = chosen.filter(([, it]) => it.inBackground).map(([name, it]) => [name, attempt(it)] as const);
for (const [name, section] of chosen) if (!section.inBackground) await report(name, await attempt(section));
for (const [name, results] of background) await report(name, await results);
const headings = ['Section', 'Target', 'At most', 'Measured', 'Result'];
if (verdicts.length > 0) console.log(await formatMarkdown({ title: 'Targets', headings, rows: verdicts }));
console.log(describeMachine());
