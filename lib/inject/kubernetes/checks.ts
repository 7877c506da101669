// What is refused or warned of because of how a pod's names, roles and options go together.
import { peerNames } from '../../config/dependencies.js';
import { unknownVariables } from '../../config/settings.js';
import { isName } from '../../config/values.js';
import { suggestOneOf } from '../../log/suggest.js';
import { quoted } from '../../log/text.js';
import { longestHold } from '../../plan/derive.js';
import type { PlannedWrapper } from '../../plan/plan.js';
import type { SettingName } from '../settings.js';
import { hasCommand } from './command.js';
import { deliveryOf } from './delivery.js';
import { gracePeriodOf } from './facts.js';
import { type Field, nameOf, type Warn } from './field.js';
import type { Member } from './member.js';
import { findOwnContainers } from './own-containers.js';
import type { Request } from './request.js';
import { hasPostStart } from './sidecars.js';
import { refuseInitContainer, type Workload } from './workloads.js';

export function checkNames(workload: Workload, request: Request): void {
  const { title, spec, containers, nativeSidecars } = workload;
  const all = [...containers, ...nativeSidecars];
  const names = all.map(({ name }) => name);
  const nameless = containers.find(({ name }) => !isName(name));
  nameless?.value.refuse(`a container of ${title} has no name that epitaph can use: give it one such as app`);
  const twin = all.find(({ name }, index) => names.indexOf(name) < index);
  twin?.value.refuse(`${title} has two containers named ${quoted(twin.name)}: rename one`);

  const listed = [...request.keystones, ...request.sidecars];
  for (const role of ['keystones', 'sidecars'] as const) {
    for (const name of request[role]) {
      const where: Field = request.whereIs(role);
      if (request.skip.includes(name)) where.refuse(`${name} is among the ${role} and is skipped too: choose one`);
      if (role === 'sidecars' && listed.indexOf(name) < listed.lastIndexOf(name))
        where.refuse(`${name} is listed twice: give each name once, as a keystone or as a sidecar`);
      if ((role === 'sidecars' ? all : containers).some((container) => container.name === name)) continue;
      const early = spec
        .get('initContainers')
        .items()
        .find((container) => nameOf(container) === name);
      early?.refuse(
        names.includes(name)
          ? `${name} is a native sidecar, which never ends by itself: leave it out of the ${role}`
          : `${name} is an init container, which ends before the others start: leave it out of the ${role}`,
      );
      where.refuse(noSuchContainer(name, role, workload));
    }
  }
  const inPlace = nativeSidecars.map(({ name }) => name).filter((name) => request.sidecars.includes(name));
  if (request.sidecars.filter((name) => inPlace.includes(name)).join() !== inPlace.join()) {
    request
      .whereIs('sidecars')
      .refuse(`the native sidecars start in the order ${inPlace.join(', ')}: list them so, or move them`);
  }
}

export function noSuchContainer(
  name: string,
  role: 'keystones' | 'sidecars',
  { title, containers, advice }: Workload,
): string {
  const names = containers.map((container) => container.name);
  const fix = names.length > 0 ? suggestOneOf(name, names) : ': it has none at all';
  const hint = role === 'sidecars' ? ` A sidecar that a mesh adds later needs ${advice.preset}` : '';
  return `${title} has no container named ${quoted(name)}${fix}${hint}`;
}

export function checkOwnOptions(member: Member, workload: Workload, warn: Warn): void {
  const { given, variables, env, value } = member;
  for (const { option, message } of given.problems) (member.sourceOf(option) ?? value).refuse(message);
  for (const option of ['birth-deps', 'death-deps', 'vital-deps'] as const) {
    for (const name of peerNames(given.settings[option]))
      refuseInitContainer(name, member.sourceOf(option) ?? value, workload);
  }
  for (const { variable, message } of variables.size > 0 ? unknownVariables(env) : []) {
    warn(variables.get(variable)?.where ?? value, message);
  }
}

interface Neighbours {
  /** One that the sidecar waits for, and that starts after it. */
  later: string | undefined;
  /** Those that end before it starts. */
  ended: readonly string[];
  /** In a Job, those whose end is the pod's. */
  work: readonly string[];
}

/** The kubelet's order must leave room for a native sidecar's options. */
export function checkNativeWrapper(
  { unit, settings }: PlannedWrapper<Member>,
  { later, ended, work }: Neighbours,
  workload: Workload,
): void {
  const { name, value } = unit;
  const refuse = (option: 'birth-deps' | 'stop-delay', message: string): never =>
    (unit.sourceOf(option) ?? value).refuse(message);
  const blocker = hasPostStart(unit) ? 'postStart hook' : !value.get('startupProbe').isEmpty && 'startupProbe';
  if (later && blocker) {
    refuse(
      'birth-deps',
      `${name} waits for ${later}, which the kubelet starts only after the ${blocker} of ${name}: remove one of the two`,
    );
  }
  if (work.length > 0 && work.every((one) => ended.includes(one))) {
    refuse(
      'birth-deps',
      `the kubelet stops the sidecar ${name} when the work has ended, so it would never run: make it an ordinary container`,
    );
  }
  const delay = settings['stop-delay'];
  if (work.length > 0 && (delay === 'never' || delay > longestHold(gracePeriodOf(workload)))) {
    const fix =
      delay === 'never'
        ? 'give it a time'
        : `raise terminationGracePeriodSeconds to ${Math.ceil(delay / 1000) + 5} or more`;
    refuse('stop-delay', `the kubelet would kill the sidecar ${name} before its stop-delay is over: ${fix}`);
  }
}

/** A native sidecar never moves, since it may need the init containers before it. */
export function warnOfLateSidecar(workload: Workload, request: Request, warn: Warn): void {
  if (request['sidecars-first'][0] !== 'true') return;
  const ours = [...findOwnContainers('installer', workload), ...findOwnContainers('gate', workload)].map(
    ({ step }) => step,
  );
  const all = workload.spec.get('initContainers').items();
  const step = all.findIndex((one) => one.get('restartPolicy').text() !== 'Always' && !ours.includes(one.step));
  const late = step < 0 ? undefined : all.slice(step).find((one) => request.sidecars.includes(nameOf(one)));
  if (late)
    warn(
      late,
      `${nameOf(late)} is a native sidecar already, and keeps its place despite sidecars-first: move it up yourself`,
    );
}

export function warnOfUnusedAnnotations(
  wrappers: readonly PlannedWrapper<Member>[],
  sidecars: readonly string[],
  { containers, nativeSidecars }: Workload,
  request: Request,
  warn: Warn,
): void {
  const unused = (where: Field | undefined, why: string): void => {
    if (where) warn(where, `${where.step} has no effect: ${why}`);
  };
  for (const { container, option, where } of request.containerOptions) {
    const unit = wrappers.find((wrapper) => wrapper.unit.name === container)?.unit;
    const shapesWait =
      option === 'ready'
        ? sidecars.includes(container)
        : option === 'birth-timeout' && sidecars.length > 0 && request.keystones.includes(container);
    if (!unit && !shapesWait && option !== 'preset')
      unused(
        where,
        `${container} is not wrapped${sidecars.includes(container) ? ', and the kubelet restarts and stops it' : ''}`,
      );
    else if (unit && option === 'command' && hasCommand(unit)) unused(where, `${container} has a command of its own`);
  }
  for (const { option, where } of wrappers.length === 0 ? request.podOptions : []) {
    const isAnnotation = where.parent?.step === 'annotations';
    if (isAnnotation && !(option === 'birth-timeout' && sidecars.length > 0)) unused(where, 'no container is wrapped');
  }
  const ifAnnotated = (setting: SettingName, why: string): void => unused(request.annotationOf(setting), why);
  if (request.keystones.length === 0) ifAnnotated('preset', 'there is no keystone to tell it to quit');
  if (sidecars.length === 0) ifAnnotated('sidecars-first', 'there is no sidecar');
  if (deliveryOf(request) === 'own-image' && sidecars.length === 0) {
    for (const setting of ['image', 'image-pull-policy'] as const)
      ifAnnotated(setting, 'the images hold the executable');
  }
  if (![...containers, ...nativeSidecars].some(({ name }) => request.skip.includes(name)) && request.skip.length > 0) {
    ifAnnotated('skip', `no container is named ${request.skip.join(' or ')}`);
  }
}
