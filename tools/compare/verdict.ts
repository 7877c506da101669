// Judges one step under epitaph, by what the services' programs wrote and by the same step in plain compose.
import { isDeepStrictEqual } from 'node:util';
import type { Scope } from '../../test/support/e2e/engines.js';
import type { Plan, Step } from './plan.js';
import { type Outcome, Player, WAYS } from './player.js';

export function faultsOf({ kind }: Plan, step: Step, plain: Outcome, ours: Outcome): string[] {
  if (ours.hang) return ['a hang'];
  const faults = step.calls.flatMap(({ words, work }, place) => {
    const [code, plainCode] = [ours.codes[place], plain.codes[place]];
    const found = [
      code === 0 && plainCode !== 0 && 'a success that plain compose did not report',
      code !== 0 && plainCode === 0 && 'a failure where plain compose worked',
    ];
    if (!work) return found;
    const endsIn = ({ journal }: Outcome): number =>
      journal.filter((line) => line === `end ${work.name} ${work.code}`).length;
    const begin = ours.journal.indexOf(`begin ${work.name}`);
    const isMigrated = ours.journal.slice(0, begin).includes('end migrate 0');
    // A failure of one copy stops the others, if compose is told to abort.
    const wanted = work.code === 0 ? endsIn(plain) : Math.min(1, endsIn(plain));
    return [
      ...found,
      code === 0 && (work.code !== 0 || endsIn(ours) < work.copies) && 'a success for work that was not done',
      endsIn(ours) < wanted && 'a command that was skipped or cut off',
      work.needsMigration && begin >= 0 && !isMigrated && 'work that began without its migration',
      words[0] === 'run' && endsIn(ours) > 0 && code !== work.code && "another exit code than the command's",
    ];
  });
  const differs = kind === 'stack' && !isDeepStrictEqual(ours.serving, plain.serving);
  return [...faults, differs && 'other servers than in plain compose'].filter((fault) => fault !== false);
}

/** Plays a plan in all three ways, and gives the story of each step that went wrong. It stops at a hang. */
export async function compare(scope: Scope, plan: Plan, onStep?: (step: Step) => void): Promise<string[]> {
  const players = WAYS.map((way) => new Player(scope, plan, way));
  for (const player of players) await player.prepare();
  const stories: string[] = [];
  for (const [place, step] of plan.steps.entries()) {
    const [plain, ...others] = await Promise.all(players.map((player) => player.play(step)));
    if (!plain || plain.hang) return [...stories, `step ${place + 1} hung in plain compose: ${plain?.hang}`];
    for (const [index, ours] of others.entries()) {
      const faults = faultsOf(plan, step, plain, ours);
      if (faults.length === 0) continue;
      const facts = [step, { ...plain, output: undefined }, { ...ours, output: undefined, hang: undefined }];
      const title = `step ${place + 1}, ${WAYS[index + 1]}: ${faults.join('; ')}`;
      stories.push([title, ...facts.map((fact) => JSON.stringify(fact)), ours.hang ?? ours.output].join('\n'));
    }
    onStep?.(step);
    if (others.some(({ hang }) => hang)) break;
  }
  return stories;
}
