import { deferred } from '../io/deferred.js';
import { Failure } from '../log/errors.js';
import type { ProcessEvent } from '../process/child.js';
import type { Host } from '../process/host.js';
import { withdrawGroup } from './entry-point.js';
import { makeGraveyard, removeGraveyard } from './graveyard.js';
import { Group, type GroupCheckpoint } from './group.js';
import { GroupOutput, type LogSettings } from './output/group-output.js';
import { checkPids } from './limits.js';
import type { Plan } from './plan.js';
import { INITIAL_GROUP } from './state.js';

export interface GroupOptions {
  host: Host;
  logs: LogSettings;
  graveyard: string | undefined;
  /** The signals that came while the file was read. */
  heard?: readonly ProcessEvent[];
}

/** Runs a group, or takes one over. Resolves with the code to exit with, once all of it has ended. */
export async function runGroup(from: Plan | GroupCheckpoint, options: GroupOptions): Promise<number> {
  const { host, logs, graveyard: given } = options;
  const plan = 'state' in from ? from.plan : from;
  const output = new GroupOutput(plan, host, logs, (hasReaderLeft) =>
    group.take({ type: 'output-lost', hasReaderLeft }),
  );
  const isKilled = deferred();
  const members = await host.openMembers(isKilled.resolve);
  const prepare = async (): Promise<GroupCheckpoint> => {
    checkPids(plan, host.form);
    return {
      plan,
      graveyard: await makeGraveyard(given, { plan, host, members, log: output.log }),
      state: INITIAL_GROUP,
    };
  };
  const checkpoint = 'state' in from ? from : await prepare();
  const context = { plan, graveyard: checkpoint.graveyard.path, env: host.env, defaults: logs.flags, members, output };
  const group: Group = new Group(checkpoint, context, host);
  void isKilled.promise.then(() => group.take({ type: 'abort', why: 'up was killed' }));
  const cleanUp = (): Promise<void> => {
    withdrawGroup(host.pid, host.env);
    removeGraveyard(checkpoint.graveyard, output.log);
    return output.flushLogs();
  };
  const code = await group.run(options.heard ?? []).catch(async (error: unknown) => {
    // After a bug of ours another supervisor carries on, and needs the graveyard.
    if (error instanceof Failure) await cleanUp();
    throw error;
  });
  await cleanUp();
  return code;
}
