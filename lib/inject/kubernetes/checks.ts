import { findGroupProblem } from '../../config/group.js';
import { isName } from '../../config/values.js';
import { suggestOneOf } from '../../log/suggest.js';
import { quoted } from '../../log/text.js';
import type { SettingName } from '../settings.js';
import { hasCommand } from './command.js';
import { deliveryOf } from './delivery.js';
import { type Field, nameOf, type Warn } from './field.js';
import type { Request } from './request.js';
import type { Container, Workload } from './workloads.js';
import type { PlannedWrapper } from './wrap-options.js';

/** Returns the first keystone. */
export function checkNames(workload: Workload, request: Request): Container {
  const { title, spec, containers } = workload;
  const names = containers.map(({ name }) => name);
  const nameless = containers.find(({ name }) => !isName(name));
  nameless?.value.refuse(`a container of ${title} has no name that its wrapper can use: give it one such as app`);
  const twin = containers.find(({ name }, index) => names.indexOf(name) < index);
  twin?.value.refuse(`${title} has two containers named ${quoted(twin.name)}: rename one`);

  for (const role of ['keystones', 'sidecars'] as const) {
    for (const name of request[role]) {
      const where: Field = request.whereIs(role);
      if (request.skip.includes(name)) where.refuse(`${name} is among the ${role} and is skipped too: choose one`);
      if (names.includes(name)) continue;
      const early = spec.get('initContainers').items();
      const initContainer = early.find((container) => nameOf(container) === name);
      initContainer?.refuse(
        initContainer.get('restartPolicy').text() === 'Always'
          ? `${name} is a native sidecar, which Kubernetes starts first and stops last: leave it out of the ${role}`
          : `${name} is an init container, which ends before the others start: leave it out of the ${role}`,
      );
      where.refuse(noSuchContainer(name, role, workload));
    }
  }
  const keystone = containers.find(({ name }) => name === request.keystones[0]);
  return keystone ?? spec.refuse(`${title} has no keystone: name one`);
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

export function checkGraph(wrappers: readonly PlannedWrapper[]): void {
  const problem = findGroupProblem(new Map(wrappers.map(({ member, policy }) => [member.name, policy])));
  const member = wrappers.find((wrapper) => wrapper.member.name === problem?.name)?.member;
  if (problem && member) (member.sourceOf(problem.option) ?? member.value).refuse(problem.message);
}

/** Of a pod that is injected for the first time. */
export function warnOfUnusedAnnotations(
  wrappers: readonly PlannedWrapper[],
  { containers }: Workload,
  request: Request,
  warn: Warn,
): void {
  const unused = (where: Field | undefined, why: string): void => {
    if (where) warn(where, `${where.step} has no effect: ${why}`);
  };
  for (const { container, option, where } of request.containerOptions) {
    const member = wrappers.find((wrapper) => wrapper.member.name === container)?.member;
    if (!member) unused(where, `${container} is not wrapped`);
    else if (option === 'command' && hasCommand(member)) unused(where, `${container} has a command of its own`);
  }
  const ifAnnotated = (setting: SettingName, why: string): void => unused(request.annotationOf(setting), why);
  if (deliveryOf(request) === 'own-image') {
    for (const setting of ['image', 'image-pull-policy'] as const)
      ifAnnotated(setting, 'the images hold the executable');
  }
  if (wrappers.every(({ policy }) => policy.hold.length === 0)) ifAnnotated('hold-timeout', 'there is no sidecar');
  if (wrappers.every(({ policy }) => policy.birth.length === 0)) ifAnnotated('birth-timeout', 'no wrapper waits');
  if (!containers.some(({ name }) => request.skip.includes(name)) && request.skip.length > 0) {
    ifAnnotated('skip', `no container is named ${request.skip.join(' or ')}`);
  }
}
