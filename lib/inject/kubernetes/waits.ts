// The kubelet waits for a sidecar's startup probe, but not for its readiness. We add that wait, with a timeout after
// which the pod goes on.
import { splitDependencies } from '../../config/dependencies.js';
import type { Mapping } from '../../documents/data.js';
import { DEFAULT_WAIT_MS, sidecarTimeout } from '../../plan/derive.js';
import { spellDuration } from '../../plan/spelling.js';
import type { Probe } from '../../probes/probe.js';
import { type Duration, splitLines } from '../../values/basic.js';
import { filesReadBy } from '../../values/targets.js';
import { WAIT_DIRECTORY } from './delivery.js';
import { readProbe, restartsAll } from './facts.js';
import { allowanceOf, int32, mayHoldSecret } from './handlers.js';
import type { PlacedPreset } from './roles.js';
import type { PodUnit } from './unit.js';
import { escapeReferences, variableFor } from './variables.js';
import type { Warn, Workload } from './workloads.js';

const SHELL = /^(\/(usr\/)?bin\/)?(a|ba|da)?sh$/;
const SECRETS_VARIABLE = 'PROBES';
/** The kubelet must not give up on our startup probe before the probe itself does. */
const SPARE_TRIES = 10;

export interface SidecarWait {
  sidecar: PodUnit;
  /** The dependencies that a gate waits for, in the form that `epitaph wait` takes. */
  dependencies: string[];
  /** An exec probe, which has to run in the sidecar's own container. */
  command?: string;
  /** The timeout in milliseconds, unless the user gives one. */
  within: number;
}

interface WaitRules {
  /** In a Job, the work must not run before its sidecars are ready. Any other pod is merely not Ready until then. */
  isJob: boolean;
  presets: readonly PlacedPreset[];
  /**
   * The containers that an earlier pass wrapped, and the arguments of its gates. That pass may have changed their
   * probes.
   */
  earlier: { wrapped: readonly string[]; asked: readonly string[] };
  warn: Warn;
}

/** Whether the sidecar needs a wrapper to make the `--ready` probes that the user gave it. */
export function hasLocalProbe(sidecar: PodUnit): boolean {
  const given = givenProbes(sidecar);
  return given !== undefined && (given.includes(undefined) || sidecar.given.settings.ready.some(isLocalProbe));
}

/** Whether the probe needs the files, the variables, the programs or the token of the sidecar's own container. */
function isLocalProbe(probe: Probe): boolean {
  return ['exec', 'env', 'file', 'unix', 'k8s'].includes(probe.kind) || filesReadBy(probe).length > 0;
}

/** Undefined if the sidecar needs no wait. Where the sidecar is wrapped, the gate waits for its tombstone. */
export function waitFor(
  sidecar: PodUnit,
  isWrapped: boolean,
  { isJob, presets, earlier, warn }: WaitRules,
): SidecarWait | undefined {
  const { name, value } = sidecar;
  const readiness = value.get('readinessProbe');
  const isOurs = readiness.get('exec', 'command').texts().includes(`${name}:started`);
  const within = sidecarTimeout(
    readiness.isEmpty || isOurs ? 0 : allowanceOf(readiness) * 1000,
    sidecar.given.settings,
  );
  const asking = (...dependencies: (string | undefined)[]): SidecarWait => ({
    sidecar,
    dependencies: dependencies.filter((text) => text !== undefined),
    within,
  });
  const preset = presets.find(({ container }) => container?.name === name)?.ready?.url;
  if (earlier.wrapped.includes(name))
    return asking(...[name, preset].filter((text) => earlier.asked.includes(text ?? '')));
  const given = givenProbes(sidecar);
  if (given) return given.length === 0 ? undefined : isWrapped ? asking(name) : asking(...given);
  if (!value.get('startupProbe').isEmpty) return undefined;

  const hasOwnWait = sidecar.given.settings['birth-deps'].length > 0;
  if (isJob && isWrapped && (hasOwnWait || !readiness.isEmpty))
    return asking(name, readiness.isEmpty ? preset : undefined);
  const probe = isJob && !readiness.isEmpty ? readProbe(sidecar, readiness, warn) : undefined;
  if (probe?.kind === 'exec') return { ...asking(), command: probe.text };
  return (probe ?? preset) ? asking(probe?.text ?? preset) : undefined;
}

/** The arguments and variables of the gate that waits for these dependencies. */
export function gateOf(wait: SidecarWait, timeout: Duration | undefined): { args: string[]; env: Mapping[] } {
  const dependencies = wait.dependencies.map((text) =>
    escapeReferences(splitDependencies(text).length > 1 ? text.replaceAll(',', '%2C') : text),
  );
  const secrets = dependencies.filter(mayHoldSecret);
  const runId = wait.sidecar.given.settings['run-id'];
  return {
    args: [
      'wait',
      ...dependencies.filter((text) => !mayHoldSecret(text)),
      ...(secrets.length > 0 ? [`--env=${SECRETS_VARIABLE}`] : []),
      ...(runId ? [`--run-id=${runId}`] : []),
      ...giveUp(timeout ?? wait.within),
    ],
    env: secrets.length > 0 ? [{ name: SECRETS_VARIABLE, value: secrets.join('\n') }] : [],
  };
}

/**
 * Returns a shell that the container is known to have, to run the script of `startupProbeOf`. That script keeps its
 * start time in /dev/shm, so no shell is returned if another pod or an earlier run may have written there.
 */
export function shellOf({ value }: PodUnit, workload: Workload): string | undefined {
  const commands = ['readinessProbe', 'livenessProbe'].map((probe) => value.get(probe, 'exec', 'command'));
  const programs = [...commands, value.get('command')].map((command) => command.texts()[0] ?? '');
  const isShared = workload.spec.get('hostIPC').isTrue || restartsAll(workload);
  return isShared ? undefined : programs.find((program) => SHELL.test(program));
}

/**
 * The startup probe for an exec readiness probe. A plain copy that never passed would keep the Job from ever starting,
 * so this probe passes when its time is over, however often the sidecar restarts. That takes a shell, or else our
 * executable.
 */
export function startupProbeOf(
  { sidecar, command = '', within }: SidecarWait,
  timeout: Duration | undefined,
  runner: { shell: string } | { executable: string },
): Mapping {
  const readiness = sidecar.value.get('readinessProbe');
  const limit = timeout ?? within;
  const seconds = limit === 'never' ? Infinity : Math.ceil(limit / 1000);
  const persistent = { periodSeconds: 1, failureThreshold: int32(seconds + SPARE_TRIES) };
  if ('executable' in runner) {
    const since = `--since=${WAIT_DIRECTORY}/.${sidecar.name}.waited`;
    const words = [runner.executable, 'wait', command, since, ...giveUp(limit)].map(escapeReferences);
    return { exec: { command: words }, ...persistent, timeoutSeconds: int32(seconds + DEFAULT_WAIT_MS / 1000) };
  }
  // The script uses only what is built into a shell, and passes if any step fails.
  const steps = [
    'IFS=. read -r now _ </proc/uptime',
    '{ [ -s "$0" ] || echo "$now" >"$0"; }',
    'read -r began <"$0"',
    `[ $((now - began)) -lt ${int32(seconds)} ]`,
  ];
  const script = `${steps.join(' && ')} || exit 0; exec "$@"`;
  const words = [
    runner.shell,
    '-c',
    script,
    `/dev/shm/.epitaph-${sidecar.name}`,
    ...readiness.get('exec', 'command').texts(),
  ];
  const attemptSeconds = readiness.get('timeoutSeconds').number();
  return { exec: { command: words }, ...persistent, ...(attemptSeconds && { timeoutSeconds: int32(attemptSeconds) }) };
}

function giveUp(timeout: Duration): string[] {
  return [`--timeout=${spellDuration(timeout)}`, '--on-timeout=pass'];
}

/**
 * The user's `--ready` probes for this sidecar alone, if any. An item is undefined if only the cluster knows its text.
 */
function givenProbes(sidecar: PodUnit): (string | undefined)[] | undefined {
  const isForAllWrappers = sidecar.flags.ready && !sidecar.asks.includes('ready');
  if (!sidecar.isSet('ready') || isForAllWrappers) return undefined;
  const variable = variableFor('ready', sidecar.variables);
  return (
    sidecar.flags.ready ?? (variable ? (variable.text === undefined ? [undefined] : splitLines(variable.text)) : [])
  );
}
