// Plays random days of work with a compose project in plain compose, under an override and under `epitaph compose`.
import { Command } from 'commander';
import { whyNoDocker } from '../../test/support/e2e/engines.js';
import { buildImages, whyNoImages } from '../../test/support/e2e/images.js';
import { wholeNumber } from '../whole-number.js';
import { planProject, type Step } from './plan.js';
import { compare } from './verdict.js';

const { projects, steps, seed } = new Command('npm run compare --')
  .option('--projects <count>', 'how many projects to play, one after another', wholeNumber, 20)
  .option('--steps <count>', 'how many steps each has', wholeNumber, 15)
  .option('--seed <number>', 'the seed of the first; an odd one is a job, and an even one a stack', wholeNumber, 1)
  .parse()
  .opts<Record<'projects' | 'steps' | 'seed', number>>();

const obstacle = whyNoDocker() ?? whyNoImages();
if (obstacle) {
  console.error(`nothing was compared: ${obstacle}`);
  process.exit(2);
}
await buildImages();

const counts = new Map<string, number>();
function count({ calls, migrationCode, slow }: Step): void {
  const words = calls.flatMap((call) => call.words);
  const kinds = [
    ...['steps', words[0], ...['--no-deps', '--build'].filter((flag) => words.includes(flag))],
    words.some((word) => /^--scale=.*=3$/.test(word)) && '--scale',
    words.includes('other') && 'with another command',
    calls.length > 1 && 'two calls at once',
    migrationCode !== 0 && 'with a migration that would fail',
    slow && 'with a slow service',
  ];
  for (const kind of kinds) if (kind) counts.set(kind, (counts.get(kind) ?? 0) + 1);
}

let faults = 0;
for (let ownSeed = seed; ownSeed < seed + projects; ownSeed++) {
  const undoing: (() => unknown)[] = [];
  const plan = planProject(ownSeed, steps);
  const stories = await compare({ teardown: (undo) => undoing.push(undo) }, plan, count);
  await Promise.all(undoing.map((undo) => undo()));
  faults += stories.length;
  console.error(`seed ${ownSeed}: ${stories.length} faults`);
  const replay = `replay: npm run compare -- --seed ${ownSeed} --projects 1 --steps ${steps}`;
  if (stories.length > 0) console.log([replay, JSON.stringify({ ...plan, steps: undefined }), ...stories].join('\n\n'));
}
console.log(`${projects} projects from seed ${seed}, in ${Math.round(process.uptime())} s`);
for (const [name, total] of [...counts, ['faults', faults] as const])
  console.log(`${String(total).padStart(7)}  ${name}`);
process.exitCode = faults > 0 ? 1 : 0;
