import { resolve } from 'node:path';
import type { ChangeRule } from '../config/actions.js';
import { changesOf, fingerprintOf, MAX_ENTRIES } from '../io/path-changes.js';
import type { Log } from '../log/logger.js';
import { eventVariables } from './hooks.js';
import { type ActionContext, runAction } from './run-action.js';

interface ChangeOptions {
  context: ActionContext & { abort: AbortSignal };
  log: Log;
  whenReady: () => Promise<void>;
  /** The last fingerprint that an earlier supervisor acted on. */
  known: string | undefined;
  /** Saves a fingerprint for the next supervisor. */
  keep: (fingerprint: string) => void;
}

/** Resolves once the path has been fingerprinted, and then runs the action in the background for each change. */
export async function watchForChanges({ path, action }: ChangeRule, options: ChangeOptions): Promise<void> {
  const { context, log, keep } = options;
  const absolute = resolve(context.cwd ?? '.', path);
  const { hash, isPartial } = await fingerprintOf(absolute);
  if (isPartial)
    log('warn', `--on-change looks at only ${MAX_ENTRIES} of the entries under ${path}: give a smaller directory`);
  const known = options.known ?? hash;
  keep(known);

  const act = async (): Promise<void> => {
    const env = { ...context.env, ...eventVariables({ name: path, reason: 'Changed' }) };
    const result = await runAction(action, { ...context, env });
    if (result.ok) log('info', `${path} changed: ran ${action.label}`);
    else log('warn', `${path} changed, and ${action.label} failed: ${result.error}`);
  };
  const follow = async (): Promise<void> => {
    for await (const fingerprint of changesOf(absolute, known, log, context.abort)) {
      // A HUP would kill a child that has no handler yet. A restart may be just what makes it ready.
      if (action.kind !== 'restart') await options.whenReady();
      if (context.abort.aborted) return;
      await act();
      // The fingerprint is saved last, so that a new supervisor repeats an action that was cut off.
      keep(fingerprint);
    }
  };
  void follow();
}
