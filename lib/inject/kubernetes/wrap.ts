// Writes a planned wrapper into its container.
import { variableOf } from '../../config/options.js';
import type { Mapping } from '../../documents/data.js';
import type { Edit } from '../../documents/edits.js';
import type { PlannedWrapper } from '../../plan/plan.js';
import { flagsOf, wordsOfFlags } from '../../plan/spelling.js';
import { checkProgram, missingCommand, warnOfBareWords } from './command.js';
import { executableOf, mountVolumes, type Volumes } from './delivery.js';
import type { Warn } from './field.js';
import { mayHoldSecret } from './handlers.js';
import type { ImageFacts } from './images.js';
import type { Member } from './member.js';
import type { Request } from './request.js';
import { coverWait } from './startup.js';
import { escapeReferences } from './variables.js';
import type { Workload } from './workloads.js';

/** Istio says here whether it has added its proxy as a native sidecar, which must not be told to quit. */
const ISTIO_STATUS = {
  name: 'EPITAPH_ISTIO_STATUS',
  valueFrom: { fieldRef: { fieldPath: "metadata.annotations['sidecar.istio.io/status']" } },
};

export interface WrapContext {
  workload: Workload;
  request: Request;
  volumes: Volumes;
  image: ImageFacts | undefined;
  warn: Warn;
}

/** Options go in flags, which leaves `env` to the user. */
export function wrapContainer(wrapper: PlannedWrapper<Member>, context: WrapContext): Edit[] {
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
    ...coverWait(wrapper, executable),
    ...(derived['pre-stop'] ? [removePreStop(unit)] : []),
    ...(image?.pinned ? [{ op: 'set', path: unit.value.get('image').path, value: image.pinned } as const] : []),
  ];
}

function setVariable({ value: container, variables }: Member, variable: Mapping): Edit {
  const empty = [...variables.values()].find(({ name }) => name === variable.name)?.where;
  return empty
    ? { op: 'set', path: empty.path, value: variable }
    : { op: 'insert', path: container.get('env').path, at: 'end', items: [variable] };
}

/** The wrapper runs the hook, at a release and at a deletion. Left in both places, it would run twice on a deletion. */
function removePreStop({ value }: Member): Edit {
  const lifecycle = value.get('lifecycle');
  const kept = lifecycle.values().filter(({ step }) => step !== 'preStop');
  return {
    op: 'set',
    path: lifecycle.path,
    value: Object.fromEntries(kept.map((field) => [field.step, field.toData()])),
  };
}
