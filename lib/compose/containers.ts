// Asks Docker about a project's containers.
import { type OptionName, variableOf } from '../config/options.js';
import { docker } from '../inject/compose/docker.js';
import { Failure } from '../log/errors.js';
import type { Environment } from '../values/basic.js';

/** This label marks the one-off container that a call of `epitaph compose run` makes. */
export const CALL_LABEL = 'epitaph.call';
/** How often to list the containers while waiting for them to change. */
export const POLL_MS = 250;
const TRIES = 3;

export interface Container {
  id: string;
  /** Unlike the id, the name stays the same when compose replaces the container. */
  name: string;
  service: string;
  hostname: string;
  isOneOff: boolean;
  /** The value of its `CALL_LABEL`. */
  callId: string | undefined;
  hasInit: boolean;
  isWrapped: boolean;
  hasRole: boolean;
  /** Also true while the container is paused, or waits to be restarted. */
  isRunning: boolean;
  /** A time on the engine's clock. Undefined if the container has never been started. */
  startedAt: string | undefined;
  finishedAt: string;
  exitCode: number;
  ranOutOfMemory: boolean;
  /** Why Docker could not start the container, or an empty string. */
  error: string;
  /** The output of the last healthcheck, if the container is running and unhealthy. */
  healthError: string | undefined;
}

interface Inspected {
  Id: string;
  Name: string;
  Config: { Hostname: string; Labels: Record<string, string | undefined>; Env: string[] | null };
  HostConfig: { Init?: boolean };
  State: {
    Running: boolean;
    StartedAt: string;
    FinishedAt: string;
    ExitCode: number;
    OOMKilled: boolean;
    Error: string;
    Health?: { Status: string; Log: { ExitCode: number; Output: string }[] | null };
  };
}

export function projectFilter(project: string): string {
  return `--filter=label=com.docker.compose.project=${project}`;
}

export async function listContainers(project: string, env: Environment): Promise<Container[]> {
  // We retry, because a container may be removed between `ps` and `inspect`.
  for (let tries = 1; ; tries++) {
    const listed = await docker(['ps', '--all', '--quiet', projectFilter(project)], env);
    const ids = listed.ok ? listed.output.split('\n').filter(Boolean) : [];
    const answer = ids.length > 0 ? await docker(['container', 'inspect', ...ids], env) : listed;
    if (answer.ok) return ids.length > 0 ? (JSON.parse(answer.output) as Inspected[]).map(containerOf) : [];
    if (!listed.ok || tries === TRIES)
      throw new Failure(`Docker does not answer (${answer.error}): start it, or check DOCKER_HOST`);
  }
}

/** The containers of a service, less its one-offs. */
export function copiesOf(name: string, containers: readonly Container[]): Container[] {
  return containers.filter(({ service, isOneOff }) => service === name && !isOneOff);
}

function containerOf({ Id, Name, Config, HostConfig, State }: Inspected): Container {
  const check = State.Health?.Log?.at(-1);
  const sets = (option: OptionName): boolean =>
    (Config.Env ?? []).some((entry) => entry.startsWith(`${variableOf(option)}=`));
  return {
    id: Id,
    name: Name.replace(/^\//, ''),
    service: Config.Labels['com.docker.compose.service'] ?? '',
    hostname: Config.Hostname,
    isOneOff: Config.Labels['com.docker.compose.oneoff'] === 'True',
    callId: Config.Labels[CALL_LABEL],
    hasInit: HostConfig.Init === true,
    isWrapped: sets('name'),
    hasRole: sets('keystones'),
    isRunning: State.Running,
    startedAt: State.StartedAt.startsWith('0001-') ? undefined : State.StartedAt,
    finishedAt: State.FinishedAt,
    exitCode: State.ExitCode,
    ranOutOfMemory: State.OOMKilled,
    error: State.Error,
    healthError:
      State.Running && check && State.Health?.Status === 'unhealthy'
        ? check.Output.trim() || `exit ${check.ExitCode}`
        : undefined,
  };
}
