// Refusals and warnings for a pod whose names, roles and options do not go together.
import type { Field } from '../../documents/field.js';
import { quoted, suggestOneOf } from '../../log/text.js';
import { longestHold } from '../../plan/derive.js';
import type { PlannedWrapper } from '../../plan/plan.js';
import { isName } from '../../values/basic.js';
import { deliveryOf } from './delivery.js';
import { gracePeriodOf } from './facts.js';
import { findOwnContainers } from './own-containers.js';
import type { ContainerOption, PodRequest } from './request.js';
import type { PodUnit } from './unit.js';
import { hasCommand, hasPostStart, nameOf, type Warn, type Workload } from './workloads.js';

type RoleList = 'keystones' | 'sidecars';

/** How a wrapped native sidecar stands to the other containers of its pod. */
interface Neighbours {
  /** A container that the sidecar waits for, although the kubelet starts it after the sidecar. */
  later: string | undefined;
  /** The containers that have to end before the sidecar's command starts. */
  ended: readonly string[];
  /** In a Job, the containers whose end is the end of the pod. */
  work: readonly string[];
}

export function checkNames(workload: Workload, request: PodRequest): void {
  const { title, containers, nativeSidecars, wrappable } = workload;
  const nameless = containers.find(({ name }) => !isName(name));
  nameless?.value.refuse(`a container of ${title} has no name that epitaph can use: give it one such as app`);
  const names = wrappable.map(({ name }) => name);
  const twin = wrappable.find(({ name }, index) => names.indexOf(name) < index);
  twin?.value.refuse(`${title} has two containers named ${quoted(twin.name)}: rename one`);

  for (const list of ['keystones', 'sidecars'] as const) {
    for (const name of request[list]) checkListedName(name, list, workload, request);
  }

  const started = nativeSidecars.map(({ name }) => name).filter((name) => request.sidecars.includes(name));
  const listed = request.sidecars.filter((name) => started.includes(name));
  if (listed.join() !== started.join()) {
    const where = request.whereIs('sidecars');
    where.refuse(`the native sidecars start in the order ${started.join(', ')}: list them so, or move them`);
  }
}

function checkListedName(name: string, list: RoleList, workload: Workload, request: PodRequest): void {
  const where: Field = request.whereIs(list);
  if (request.skip.includes(name)) where.refuse(`${name} is among the ${list} and is skipped too: choose one`);
  const all = [...request.keystones, ...request.sidecars];
  if (list === 'sidecars' && all.indexOf(name) < all.lastIndexOf(name)) {
    where.refuse(`${name} is listed twice: give each name once, as a keystone or as a sidecar`);
  }
  const found = workload.wrappable.find((container) => container.name === name);
  if (found?.isInit && list === 'keystones') {
    found.value.refuse(`${name} is a native sidecar, which never ends by itself: leave it out of the ${list}`);
  }
  if (found) return;
  const init = workload.initContainers.find((container) => nameOf(container) === name);
  init?.refuse(`${name} is an init container, which ends before the others start: leave it out of the ${list}`);
  where.refuse(noSuchContainer(name, list, workload));
}

export function noSuchContainer(name: string, list: RoleList, { title, containers, advice }: Workload): string {
  const names = containers.map((container) => container.name);
  const fix = names.length > 0 ? suggestOneOf(name, names) : ': it has none at all';
  const hint = list === 'sidecars' ? ` A sidecar that a mesh adds later needs ${advice.preset}` : '';
  return `${title} has no container named ${quoted(name)}${fix}${hint}`;
}

/** Refuses the options of a native sidecar that the kubelet's order of starting and stopping would defeat. */
export function checkNativeWrapper(
  { unit, settings }: PlannedWrapper<PodUnit>,
  { later, ended, work }: Neighbours,
  workload: Workload,
): void {
  const { name, value } = unit;
  const birthDeps = unit.sourceOf('birth-deps') ?? value;
  if (later && (hasPostStart(unit) || !value.get('startupProbe').isEmpty)) {
    const blocker = hasPostStart(unit) ? 'postStart hook' : 'startupProbe';
    birthDeps.refuse(
      `${name} waits for ${later}, which the kubelet starts only after the ${blocker} of ${name}: remove one of the two`,
    );
  }
  if (work.length === 0) return;
  if (work.every((container) => ended.includes(container))) {
    birthDeps.refuse(
      `the kubelet stops the sidecar ${name} when the work has ended, so it would never run: make it an ordinary container`,
    );
  }
  const delay = settings['stop-delay'];
  if (delay !== 'never' && delay <= longestHold(gracePeriodOf(workload))) return;
  const fix =
    delay === 'never'
      ? 'give it a time'
      : `raise terminationGracePeriodSeconds to ${Math.ceil(delay / 1000) + 5} or more`;
  const stopDelay = unit.sourceOf('stop-delay') ?? value;
  stopDelay.refuse(`the kubelet would kill the sidecar ${name} before its stop-delay is over: ${fix}`);
}

/** We never move a container that is a native sidecar already, since it may need the init containers before it. */
export function warnOfLateSidecar(workload: Workload, request: PodRequest, warn: Warn): void {
  if (!request.areSidecarsFirst) return;
  const ours = findOwnContainers(workload);
  const users = workload.initContainers.filter((container) => !ours.includes(container));
  const firstOrdinary = users.findIndex((container) => container.get('restartPolicy').text() !== 'Always');
  if (firstOrdinary < 0) return;
  const late = users.slice(firstOrdinary).find((container) => request.sidecars.includes(nameOf(container)));
  if (!late) return;
  warn(
    late,
    `${nameOf(late)} is a native sidecar already, and keeps its place despite sidecars-first: move it up yourself`,
  );
}

export function warnOfUnusedAnnotations(
  wrapped: readonly PodUnit[],
  sidecars: readonly string[],
  workload: Workload,
  request: PodRequest,
  warn: Warn,
): void {
  const warnOf = (where: Field | undefined, why: string | undefined): void => {
    if (where && why) warn(where, `${where.step} has no effect: ${why}`);
  };
  for (const option of request.containerOptions) warnOf(option.where, whyUnused(option, wrapped, sidecars, request));
  for (const { option, where } of request.podOptions) {
    const isAnnotation = where.parent?.step === 'annotations';
    const limitsWait = option === 'birth-timeout' && sidecars.length > 0;
    if (isAnnotation && !limitsWait && wrapped.length === 0)
      warnOf(where, 'no container is wrapped: to wrap one, add .CONTAINER to the key');
  }

  const { keystones, skip, annotationOf } = request;
  if (keystones.length === 0)
    warnOf(annotationOf('preset'), "there is no keystone to tell the preset's sidecar to quit");
  if (sidecars.length === 0) warnOf(annotationOf('sidecars-first'), 'there is no sidecar');
  if (deliveryOf(request) === 'own-image' && sidecars.length === 0) {
    warnOf(annotationOf('image'), 'the images hold the executable');
    warnOf(annotationOf('image-pull-policy'), 'the images hold the executable');
  }
  if (skip.length > 0 && !workload.wrappable.some(({ name }) => skip.includes(name))) {
    warnOf(annotationOf('skip'), `no container is named ${skip.join(' or ')}`);
  }
}

function whyUnused(
  { container, option }: ContainerOption,
  wrapped: readonly PodUnit[],
  sidecars: readonly string[],
  { keystones }: PodRequest,
): string | undefined {
  const unit = wrapped.find(({ name }) => name === container);
  if (unit) return option === 'command' && hasCommand(unit) ? `${container} has a command of its own` : undefined;
  // These options need no wrapper. They make a container a sidecar, or shape the wait for a sidecar.
  const isSidecar = sidecars.includes(container);
  if (option === 'preset' || (option === 'ready' && isSidecar)) return undefined;
  if (option === 'birth-timeout' && sidecars.length > 0 && keystones.includes(container)) return undefined;
  return `${container} is not wrapped${isSidecar ? ', and the kubelet restarts and stops it' : ''}`;
}
