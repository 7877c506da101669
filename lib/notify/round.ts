import type { NotifyRequest } from '../graveyard/format/notification.js';
import { Limiter } from '../io/tasks.js';
import type { Duration } from '../values/basic.js';
import type { Answer } from './answers.js';

export interface Request extends Omit<NotifyRequest, 'token'> {
  to: string[] | undefined;
  timeout: Duration;
  parallelism: number;
}

/** Says that an undo has begun before it was asked for, or that a wrapper which owes one was lost. */
export type OnEarly = (why: string) => void;

/** A wrapper of this graveyard, or a pod. No method rejects. */
export interface Target {
  /** Until the target is asked, its rows say that it was skipped. */
  readonly answers: Answer[];
  /** Whether it is known to fail even before it is asked. */
  readonly isHopeless: boolean;
  ask(onEarly: OnEarly): Promise<void>;
  /** Asks for whatever undos are owed, and adds their results to the answers. */
  undo(): Promise<void>;
}

export function owesUndo(answers: readonly Answer[], { undo }: Request): boolean {
  return undo !== undefined && answers.some(({ start }) => start !== null);
}

/** One notifier in every target, and then its undo. */
export class Round {
  readonly #spoiling = new AbortController();

  constructor(
    private readonly targets: readonly Target[],
    private readonly request: Request,
  ) {}

  /** Aborted, with the cause as its reason, when an undo comes early. */
  get spoilt(): AbortSignal {
    return this.#spoiling.signal;
  }

  get answers(): Answer[] {
    return this.targets.flatMap(({ answers }) => answers);
  }

  /** With an undo, the first failure ends the asking, since nothing is gained by freezing the rest. */
  async ask(): Promise<void> {
    const limiter = new Limiter(this.request.parallelism);
    let hasFailed = this.targets.some(({ isHopeless }) => isHopeless);
    for (const target of this.targets) {
      limiter.add(async () => {
        if (this.request.undo && (hasFailed || this.spoilt.aborted) && !target.isHopeless) return;
        await target.ask((why) => this.#spoiling.abort(why));
        hasFailed ||= target.answers.some(({ success }) => !success);
      });
    }
    await limiter.drained();
  }

  /** All are asked at once: their connections are open, and each waits in a state that was meant to be brief. */
  async undo(): Promise<void> {
    await Promise.all(this.targets.map((target) => target.undo()));
  }
}
