import { type Figure, interleave, medianOf } from './samples.js';
import { atMost, type Results, type Settings } from './section.js';
import { settle, Stage, timeReaction } from './stage.js';
import { epitaph, helper, NAMED, WORKER } from './subjects.js';
import { supervisorOf } from './usage.js';

export async function recovery({ scaled }: Settings): Promise<Results> {
  const measure = (): Promise<number> =>
    Stage.with(async (stage) => {
      const main = await stage.start([epitaph, ...WORKER], stage.named('main'));
      // Only a supervisor knows the stop signal, so an init that gave up and sent TERM would not count.
      const side = await stage.start([epitaph, '--stop-signal=USR1', ...helper('USR1')], stage.named('side', 'main'));
      await settle(500);
      const supervisor = supervisorOf(side);
      if (supervisor === undefined) throw new Error('the wrapper has no supervisor to kill');
      return timeReaction(side, () => {
        process.kill(supervisor, 'SIGKILL');
        main.process.stdin.end();
      });
    });
  const title = 'The supervisor is killed, until its successor acts';
  const rows = await interleave(scaled(20), [{ subject: NAMED, measure }]);
  const figure: Figure = { title, unit: 'ms', rows, baseline: NAMED };
  return { tables: [figure], targets: [atMost(title, medianOf(figure, NAMED), 250, 'ms')] };
}
