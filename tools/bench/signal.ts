import { setTimeout as pause } from 'node:timers/promises';
import { type Contender, type Figure, interleave, ratio } from './samples.js';
import { atMost, type Results, type Settings } from './section.js';
import { Stage, type Variables } from './stage.js';
import { compiled, inits, PLAIN } from './subjects.js';

export async function signal({ scaled, wrappers }: Settings): Promise<Results> {
  const listener = await compiled('listener');
  const rows = await Stage.with(async (stage) => {
    const listening = async (subject: string, wrapper: string[], env?: Variables): Promise<Contender> => {
      const started = await stage.start([...wrapper, listener], env);
      const measure = async (): Promise<number> => {
        // Every process is asleep again, as it is when a real signal comes.
        await pause(2);
        const reply = started.nextLine();
        const sentAt = process.hrtime.bigint();
        started.process.kill('SIGUSR1');
        return Number(BigInt((await reply).line) - sentAt) / 1e3;
      };
      return { subject, measure };
    };
    const contenders = await Promise.all([
      ...inits.map(([subject, command]) => listening(subject, command)),
      ...wrappers.map(([subject, file], index) => listening(subject, [file], stage.named(`app-${index}`))),
      listening('no wrapper', []),
    ]);
    await pause(1000);
    return interleave(scaled(300), contenders);
  });
  const figure: Figure = { title: 'A signal is sent, until the child has it', unit: 'µs', rows, baseline: 'tini' };
  return {
    tables: [figure],
    targets: [atMost('A plain init passes on a signal, against tini', ratio(figure, PLAIN, 'tini'), 2)],
  };
}
