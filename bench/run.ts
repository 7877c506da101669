import { execFileSync } from 'node:child_process';
import { existsSync, statSync, writeFileSync } from 'node:fs';
import { cpus, release } from 'node:os';
import { join, resolve } from 'node:path';
import { Command } from 'commander';
import { root } from '../scripts/build/paths.js';
import { withGeneratedSection } from '../scripts/generated-section.js';
import { whyNoCluster } from '../test/e2e/fixtures/engines.js';
import { drawChart } from './chart.js';
import { crowd, idle, memory } from './footprint.js';
import { wholeJob } from './job.js';
import { exitToSignal, killToSignal, portToStart, wrapTrue } from './latency.js';
import { formatMarkdown, type Table, tabulate } from './report.js';
import { type Figure, rounded } from './samples.js';
import { epitaph, inits, pinnedNode } from './subjects.js';

const command = new Command('npm run bench --')
  .description('Measures dist/epitaph beside its peers. With E2E_KUBE_CONTEXT set, it times a whole Job too.')
  .option('--kubexit <PATH>', 'A kubexit binary to measure as well.', (path) => resolve(path))
  .option('--quick', 'A tenth of the samples and of the idle time.')
  .option('--write', 'Put the results into docs/performance.md and its chart.')
  .parse();
const { kubexit, quick, write } = command.opts<{ kubexit?: string; quick?: true; write?: true }>();
if (!existsSync(epitaph)) command.error('dist/epitaph was not built: the benchmark takes Linux and a C compiler');
if (kubexit !== undefined && !existsSync(kubexit)) command.error(`--kubexit: there is no ${kubexit}`);

const scaled = (count: number): number => (quick ? Math.ceil(count / 10) : count);
const sections: string[] = [];

async function show<Result extends Figure | Table>(result: Result): Promise<Result> {
  const text = await formatMarkdown('unit' in result ? tabulate(result) : result);
  sections.push(text);
  console.log(text);
  return result;
}

const node = execFileSync(pinnedNode, ['--version'], { encoding: 'utf8' }).trim();
const kernel = /^\d+\.\d+/.exec(release())?.[0];
sections.push(
  `Measured on ${cpus().length} ${process.arch} cores (${cpus()[0]?.model}), Linux ${kernel}, Node ${node}.\n`,
);
console.log(sections[0]);
if (inits.length < 2) console.log('Left out: tini or dumb-init, as it is not in /usr/bin.\n');
if (kubexit === undefined) console.log('Left out: kubexit, as --kubexit was not given.\n');

const idling = idle(scaled(10));
const exit = await show(await exitToSignal(scaled(300), kubexit));
const port = await show(await portToStart(scaled(50)));
await show(await killToSignal(scaled(200)));
const start = await show(await wrapTrue(scaled(300), kubexit));
const footprints = await memory(scaled(7), kubexit);
for (const figure of footprints) await show(figure);
await show(await crowd(scaled(5)));
const noCluster = whyNoCluster();
if (noCluster) console.log(`Left out: the Job, as ${noCluster}.\n`);
else await show(await wholeJob(scaled(11)));
await show(await idling);

const files = {
  epitaph,
  ...(kubexit && { kubexit }),
  ...Object.fromEntries(inits.map((name) => [name, `/usr/bin/${name}`])),
};
const sizes = Object.entries(files).map(([name, path]) => [name, rounded(statSync(path).size / 2 ** 20)]);
await show({ title: 'The file', headings: ['', 'Size (MiB)'], rows: sizes });

if (write) {
  const page = join(root, 'docs/performance.md');
  writeFileSync(page, await withGeneratedSection(page, sections.join('\n')));
  writeFileSync(join(root, 'docs/performance.svg'), drawChart([exit, port, start, ...footprints.slice(0, 1)]));
}
