// Writes a planned wrapper into its container.
import { awaitsEnd } from '../../config/dependencies.js';
import { OPTIONS, variableOf } from '../../config/options.js';
import type { Data, Mapping } from '../../documents/data.js';
import type { Edit } from '../../documents/edits.js';
import type { Field } from '../../documents/field.js';
import type { PlannedWrapper } from '../../plan/plan.js';
import { flagsOf, wordsOfFlags } from '../../plan/spelling.js';
import { checkProgram, missingCommand, warnOfBareWords } from './command.js';
import { executableOf, mountVolumes, type Volumes } from './delivery.js';
import { allowanceOf, HANDLER_KINDS, int32, mayHoldSecret, periodOf, thresholdOf } from './handlers.js';
import type { ImageFacts } from './images.js';
import type { PodRequest } from './request.js';
import type { PodUnit } from './unit.js';
import { escapeReferences } from './variables.js';
import type { Warn, Workload } from './workloads.js';

/** Istio's annotation tells the wrapper whether the proxy is a native sidecar, which must not be told to quit. */
const ISTIO_STATUS = {
  name: 'EPITAPH_ISTIO_STATUS',
  valueFrom: { fieldRef: { fieldPath: "metadata.annotations['sidecar.istio.io/status']" } },
};

/** A readiness probe starts only when the startup probe has passed, so a startup probe that we copy runs often. */
const COPIED_PERIOD_SECONDS = 2;
/** A probe cannot be told to go on for ever. */
const ENDLESS_WAIT_SECONDS = 30 * 24 * 3600;
/** Each attempt of our own probe starts a process, so one attempt waits this long for the command to start. */
const ATTEMPT_SECONDS = 60;

interface WrapContext {
  workload: Workload;
  request: PodRequest;
  volumes: Volumes;
  image: ImageFacts | undefined;
  warn: Warn;
}

/**
 * Options are written as flags, which leaves `env` to the user. Only a value that may hold a secret becomes a variable.
 */
export function wrapContainer(wrapper: PlannedWrapper<PodUnit>, context: WrapContext): Edit[] {
  const { unit, derived, settings } = wrapper;
  const { workload, request, volumes, image, warn } = context;
  const missing = missingCommand(unit, request, image?.config, workload.advice);
  checkProgram(unit, missing, workload.advice, warn);
  warnOfBareWords(unit, warn);

  const flags = flagsOf(derived);
  const variables: Mapping[] = [];
  for (const option of ['ready', 'pre-stop'] as const) {
    const [text = ''] = flags[option] ?? [];
    if (!mayHoldSecret(text)) continue;
    flags[option] = [];
    variables.push({ name: variableOf(option), value: escapeReferences(text) });
  }
  if (settings.preset.some(({ name }) => name === 'istio') && !unit.variables.has(ISTIO_STATUS.name))
    variables.push(ISTIO_STATUS);
  const executable = executableOf(request);
  const words = [executable, ...wordsOfFlags({ ...unit.flags, ...flags }), '--'].map(escapeReferences);
  return [
    { op: 'insert', path: unit.value.get('command').path, at: 'start', items: [...words, ...missing] },
    ...variables.map((variable) => setVariable(unit, variable)),
    ...mountVolumes(unit, volumes, settings.graveyard),
    ...adjustProbes(wrapper, executable),
    ...(derived['pre-stop'] ? [removePreStop(unit)] : []),
    ...(image?.pinned ? [{ op: 'set', path: unit.value.get('image').path, value: image.pinned } as const] : []),
  ];
}

/** If the user has this variable with an empty value, ours replaces it. */
function setVariable({ value: container, variables }: PodUnit, variable: Mapping): Edit {
  const empty = [...variables.values()].find(({ name }) => name === variable.name)?.where;
  return empty
    ? { op: 'set', path: empty.path, value: variable }
    : { op: 'insert', path: container.get('env').path, at: 'end', items: [variable] };
}

/**
 * The wrapper runs the hook, at a release and at a deletion. If the kubelet kept the hook too, a deletion would run it
 * twice.
 */
function removePreStop({ value }: PodUnit): Edit {
  const lifecycle = value.get('lifecycle');
  const kept = lifecycle.values().filter(({ step }) => step !== 'preStop');
  return {
    op: 'set',
    path: lifecycle.path,
    value: Object.fromEntries(kept.map((field) => [field.step, field.data])),
  };
}

/**
 * To the kubelet, a container has started when its wrapper has. So while the wrapper waits for its birth dependencies,
 * the probes must neither make the container Ready nor have it killed.
 */
function adjustProbes(wrapper: PlannedWrapper<PodUnit>, executable: string): Edit[] {
  const { unit, policy } = wrapper;
  if (policy.birth.length === 0) return [];
  const { birthTimeout } = policy;
  const isEndless = birthTimeout === 'never' || (policy.birthTimeoutPauses && policy.birth.some(awaitsEnd));
  const wait = isEndless ? ENDLESS_WAIT_SECONDS : Math.min(birthTimeout / 1000, ENDLESS_WAIT_SECONDS);
  const [startup, liveness, readiness] = ['startupProbe', 'livenessProbe', 'readinessProbe'].map((key) =>
    unit.value.get(key),
  ) as [Field, Field, Field];
  const set = ({ path }: Field, value: Data): Edit => ({ op: 'set', path, value });
  if (!startup.isEmpty) {
    return [set(startup.get('failureThreshold'), int32(thresholdOf(startup) + wait / periodOf(startup)))];
  }
  const delay = liveness.get('initialDelaySeconds');
  if (unit.isManaged) {
    // A startup probe would hold up every container after this one.
    return [
      ...(liveness.isEmpty ? [] : [set(delay, int32((delay.number() ?? 0) + wait))]),
      ...(readiness.isEmpty ? [set(readiness, startedProbe(wrapper, executable, ATTEMPT_SECONDS))] : []),
    ];
  }
  // An initial delay counts from the wrapper's start, so the command gets that time from a startup probe instead.
  return [set(startup, delay.number() ? startupProbeLike(liveness, wait) : startedProbe(wrapper, executable, 1))];
}

/** A probe that passes when the command has started. It never gives up, since the wrapper has a timeout of its own. */
function startedProbe({ unit, settings }: PlannedWrapper, executable: string, period: number): Mapping {
  const { graveyard, 'run-id': runId } = settings;
  const words = [
    ...[executable, 'wait', `${unit.name}:started`, `--timeout=${ATTEMPT_SECONDS}s`],
    ...(graveyard === OPTIONS.graveyard.default ? [] : [`--graveyard=${graveyard}`]),
    ...(runId ? [`--run-id=${runId}`] : []),
  ];
  return {
    exec: { command: words.map(escapeReferences) },
    periodSeconds: period,
    timeoutSeconds: 2 * ATTEMPT_SECONDS,
    failureThreshold: ENDLESS_WAIT_SECONDS,
  };
}

function startupProbeLike(liveness: Field, wait: number): Mapping {
  const period = Math.min(periodOf(liveness), COPIED_PERIOD_SECONDS);
  return {
    ...liveness.pick(...HANDLER_KINDS, 'timeoutSeconds', 'terminationGracePeriodSeconds'),
    periodSeconds: int32(period),
    failureThreshold: int32((wait + allowanceOf(liveness)) / period),
  };
}
