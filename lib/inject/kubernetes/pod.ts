import { isDeepStrictEqual } from 'node:util';
import { findGroupProblem } from '../../config/group.js';
import type { Addition } from '../../documents/additions.js';
import { type Value } from '../../documents/value.js';
import { suggestOneOf } from '../../log/suggest.js';
import { quoted } from '../../log/text.js';
import { commandOf, warnOfBareWords, wrapContainer } from './container.js';
import { EXECUTABLE, findInstaller, installer, type Volumes } from './installer.js';
import type { Request } from './request.js';
import { warnOfLimits } from './resources.js';
import { variableFor } from './variables.js';
import { type Container, field, nameOf, type Warn, type Workload } from './workloads.js';
import { planWrapper, type PlannedWrapper } from './wrapper.js';

/** All that has to be added to one pod. */
export function planPod(workload: Workload, request: Request, warn: Warn): Addition[] {
  const { spec, specPath, containers } = workload;
  const system = field(spec, 'os', 'name');
  if (system.text() === 'windows') system.refuse(`epitaph runs on Linux only: leave ${workload.title} out`);
  const keystone = checkNames(workload, request);
  const wrapped = containers.filter(({ name }) => !request.skip.includes(name));
  const wrappers = wrapped.map((container) => planWrapper(container, workload, request, warn));
  checkGraph(wrappers);
  warnOfLimits(wrapped, containers, warn);
  for (const container of wrapped) warnOfBareWords(container, warn);

  const earlier = findInstaller(workload);
  if (earlier) {
    checkSameAsEarlier(earlier, wrappers, workload, request);
    return [];
  }
  const volumeNames = field(spec, 'volumes').items().map(nameOf);
  const volumes: Volumes = {
    executable: freeName('epitaph', volumeNames),
    graveyard: freeName('graveyard', volumeNames),
  };
  const containerNames = [...containers.map(({ name }) => name), ...field(spec, 'initContainers').items().map(nameOf)];
  const install = installer(freeName('epitaph', containerNames), keystone, workload, request, volumes);
  return [
    ...wrappers.flatMap((wrapper) => wrapContainer(wrapper, request, volumes)),
    { path: [...specPath, 'initContainers'], at: 'end', items: [install] },
    // On disk: in memory, the executable would count against a container's limit.
    {
      path: [...specPath, 'volumes'],
      at: 'end',
      items: [volumes.executable, volumes.graveyard].map((name) => ({ name, emptyDir: {} })),
    },
  ];
}

/** Returns the first keystone. */
function checkNames({ title, spec, containers }: Workload, request: Request): Container {
  const names = containers.map(({ name }) => name);
  const twin = containers.find(({ name }, index) => names.indexOf(name) < index);
  twin?.value.refuse(`${title} has two containers named ${quoted(twin.name)}: rename one`);

  for (const role of ['keystones', 'sidecars'] as const) {
    for (const name of request[role]) {
      const where: Value = request.whereIs(role);
      if (request.skip.includes(name)) where.refuse(`${name} is among the ${role} and is skipped too: choose one`);
      if (names.includes(name)) continue;
      const early = field(spec, 'initContainers').items();
      const initContainer = early.find((container) => nameOf(container) === name);
      initContainer?.refuse(
        field(initContainer, 'restartPolicy').text() === 'Always'
          ? `${name} is a native sidecar, which Kubernetes starts first and stops last: leave it out of the ${role}`
          : `${name} is an init container, which ends before the others start: leave it out of the ${role}`,
      );
      const fix = names.length > 0 ? suggestOneOf(name, names) : ': it has none at all';
      const hint = role === 'sidecars' ? ' A sidecar that a mesh adds later needs --preset' : '';
      where.refuse(`${title} has no container named ${quoted(name)}${fix}${hint}`);
    }
  }
  const keystone = containers.find(({ name }) => name === request.keystones[0]);
  return keystone ?? spec.refuse(`${title} has no keystone: name one`);
}

function checkGraph(wrappers: readonly PlannedWrapper[]): void {
  const problem = findGroupProblem(new Map(wrappers.map(({ container, policy }) => [container.name, policy])));
  const wrapper = wrappers.find(({ container }) => container.name === problem?.name);
  if (!problem || !wrapper) return;
  (variableFor(problem.option, wrapper.variables)?.where ?? wrapper.container.value).refuse(problem.message);
}

/** A second pass changes nothing, so it must not seem to have applied other settings. */
function checkSameAsEarlier(
  earlier: Value,
  wrappers: readonly PlannedWrapper[],
  workload: Workload,
  request: Request,
): void {
  const refuse = (where: Value): never =>
    where.refuse(`${workload.title} is already injected, with other settings: inject the original manifest instead`);
  const image = field(earlier, 'image');
  if (request.image.some((wanted) => wanted !== image.text())) refuse(image);
  for (const container of workload.containers) {
    const command = commandOf(container);
    const present = command[0] === EXECUTABLE ? command.slice(1, command.indexOf('--')) : undefined;
    const wanted = wrappers.find((wrapper) => wrapper.container === container)?.args;
    if (!isDeepStrictEqual(present, wanted)) refuse(field(container.value, 'command'));
  }
}

function freeName(wanted: string, taken: readonly string[]): string {
  let name = wanted;
  for (let count = 2; taken.includes(name); count++) name = `${wanted}-${count}`;
  return name;
}
