import { execFileSync } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { type Contender, type Figure, interleave, ratio } from './samples.js';
import { atMost, type Results, type Settings } from './section.js';
import { Stage, type Variables } from './stage.js';
import { compiled, inits, NODE, pinnedNode, PLAIN } from './subjects.js';

export const PLAIN_START = 'A plain init wraps `true`, from start to exit';
export const NAMED_START = 'A named wrapper wraps `true`, from start to exit';

const TRUE = '/bin/true';

export async function start({ scaled, wrappers }: Settings): Promise<Results> {
  const stopwatch = await compiled('stopwatch');
  const timed = (subject: string, command: string[], env = (): Variables => ({})): Contender => ({
    subject,
    measure: () => Number(execFileSync(stopwatch, command, { env: env(), stdio: 'pipe' })) / 1e6,
  });

  const plain: Figure = {
    title: PLAIN_START,
    unit: 'ms',
    baseline: 'tini',
    rows: await interleave(scaled(300), [
      ...inits.map(([subject, command]) => timed(subject, [...command, TRUE])),
      timed('no wrapper', [TRUE]),
    ]),
  };
  const named: Figure = {
    title: NAMED_START,
    unit: 'ms',
    baseline: NODE,
    rows: await Stage.with((stage) => {
      const empty = join(stage.directory, '.empty.cjs');
      writeFileSync(empty, '');
      let runs = 0;
      return interleave(scaled(150), [
        ...wrappers.map(([subject, file]) => timed(subject, [file, TRUE], () => stage.named(`job-${runs++}`))),
        timed(NODE, [pinnedNode(), empty]),
      ]);
    }),
  };
  return {
    tables: [plain, named],
    targets: [atMost('A plain init wraps `true`, against tini', ratio(plain, PLAIN, 'tini'), 1.5)],
  };
}
