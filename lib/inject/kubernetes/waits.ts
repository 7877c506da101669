// The kubelet waits only for a sidecar's startup probe. We add a wait for more than that, and each one gives up and goes on.
import { splitDependencies } from '../../config/dependencies.js';
import { type Duration, splitLines } from '../../config/values.js';
import { Bare, type Mapping } from '../../documents/data.js';
import { DEFAULT_WAIT_MS } from '../../plan/derive.js';
import { spellDuration } from '../../plan/spelling.js';
import { WAIT_DIRECTORY } from './delivery.js';
import { readProbe } from './facts.js';
import type { Warn } from './field.js';
import { allowanceOf, int32, mayHoldSecret } from './handlers.js';
import type { Member } from './member.js';
import type { PlacedPreset } from './presets.js';
import { restartsAll } from './restarts.js';
import { escapeReferences, variableFor } from './variables.js';
import type { Workload } from './workloads.js';

/** A probe that only the sidecar's own container can make. */
const LOCAL_PROBE = /^(exec|file|unix|k8s):|[#&](header|ca)-file=/i;
const SHELL = /^(\/(usr\/)?bin\/)?(a|ba|da)?sh$/;
const SECRETS_VARIABLE = 'PROBES';
/** The kubelet must not give up on our startup probe before the probe itself does. */
const SPARE_TRIES = 10;

export interface Wait {
  sidecar: Member;
  /** What an init container can ask in the sidecar's place. */
  dependencies: string[];
  /** An exec probe that the sidecar has to make itself. */
  command?: string;
  within: number;
}

export interface WaitRules {
  /** In a Job, the work must not run before its sidecars are ready. Elsewhere the pod is only not Ready meanwhile. */
  isJob: boolean;
  presets: readonly PlacedPreset[];
  /** What an earlier pass wrapped, and what its gate asks. The probes of such a sidecar are partly ours by now. */
  earlier: { wrapped: readonly string[]; asked: readonly string[] };
  warn: Warn;
}

/** Whether the sidecar needs a wrapper to make the `--ready` probes that the user gave it. */
export function hasLocalProbe(sidecar: Member): boolean {
  return givenProbes(sidecar)?.some((text) => text === undefined || LOCAL_PROBE.test(text)) ?? false;
}

export function waitFor(
  sidecar: Member,
  isWrapped: boolean,
  { isJob, presets, earlier, warn }: WaitRules,
): Wait | undefined {
  const { name, value } = sidecar;
  const readiness = value.get('readinessProbe');
  const isOurs = readiness.get('exec', 'command').texts().includes(`${name}:started`);
  const within = Math.max(readiness.isEmpty || isOurs ? 0 : allowanceOf(readiness) * 1000, DEFAULT_WAIT_MS);
  const asking = (...dependencies: (string | undefined)[]): Wait => ({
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

/** The arguments and variables of the init container that asks a wait's dependencies. */
export function gateOf(wait: Wait, timeout: Duration | undefined): { args: string[]; env: Mapping[] } {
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

/** A shell that the container is known to have, if it can note a time in a /dev/shm that is this round's own. */
export function shellOf({ value }: Member, workload: Workload): string | undefined {
  const commands = ['readinessProbe', 'livenessProbe'].map((probe) => value.get(probe, 'exec', 'command'));
  const programs = [...commands, value.get('command')].map((command) => command.texts()[0] ?? '');
  const isShared = workload.spec.get('hostIPC').text() === 'true' || restartsAll(workload);
  return isShared ? undefined : programs.find((program) => SHELL.test(program));
}

/**
 * The startup probe for an exec readiness probe. A plain copy that never passed would keep the Job from starting for good,
 * so this one passes when its time is over, however often the sidecar restarts. That takes a shell, or else our executable.
 */
export function startupProbeOf(
  { sidecar, command = '', within }: Wait,
  timeout: Duration | undefined,
  runner: { shell: string } | { executable: string },
): Mapping {
  const readiness = sidecar.value.get('readinessProbe');
  const limit = timeout ?? within;
  const seconds = limit === 'never' ? Infinity : Math.ceil(limit / 1000);
  const persistent = { periodSeconds: new Bare('1'), failureThreshold: int32(seconds + SPARE_TRIES) };
  if ('executable' in runner) {
    const since = `--since=${WAIT_DIRECTORY}/.${sidecar.name}.waited`;
    const words = [runner.executable, 'wait', command, since, ...giveUp(limit)].map(escapeReferences);
    return { exec: { command: words }, ...persistent, timeoutSeconds: int32(seconds + DEFAULT_WAIT_MS / 1000) };
  }
  // It uses only what is built into a shell, and passes if any step fails.
  const steps = [
    'IFS=. read -r now _ </proc/uptime',
    '{ [ -s "$0" ] || echo "$now" >"$0"; }',
    'read -r began <"$0"',
    `[ $((now - began)) -lt ${int32(seconds).source} ]`,
  ];
  const script = `${steps.join(' && ')} || exit 0; exec "$@"`;
  const words = [
    runner.shell,
    '-c',
    script,
    `/dev/shm/.epitaph-${sidecar.name}`,
    ...readiness.get('exec', 'command').texts(),
  ];
  const patience = readiness.get('timeoutSeconds').number();
  return { exec: { command: words }, ...persistent, ...(patience && { timeoutSeconds: int32(patience) }) };
}

function giveUp(timeout: Duration): string[] {
  return [`--timeout=${spellDuration(timeout)}`, '--on-timeout=pass'];
}

/** Undefined if `--ready` is not set. An item is undefined if only the cluster knows it. */
function givenProbes(sidecar: Member): (string | undefined)[] | undefined {
  const isForAllWrappers = sidecar.flags.ready && !sidecar.asks.includes('ready');
  if (!sidecar.isSet('ready') || isForAllWrappers) return undefined;
  const variable = variableFor('ready', sidecar.variables);
  return (
    sidecar.flags.ready ?? (variable ? (variable.text === undefined ? [undefined] : splitLines(variable.text)) : [])
  );
}
