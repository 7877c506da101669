// Makes native sidecars, and puts every container in its place.
import type { Mapping } from '../../documents/data.js';
import type { Edit, Slot } from '../../documents/edits.js';
import { Field } from '../../documents/field.js';
import { inStartOrder } from '../../plan/wrapping.js';
import { refuseOwnWrapper } from './command.js';
import { type Container, hasPostStart, nameOf, type Workload } from './workloads.js';

const DEFAULT_CONTAINER = 'kubectl.kubernetes.io/default-container';
const HANDLERS = [
  ['startupProbe'],
  ['readinessProbe'],
  ['livenessProbe'],
  ['lifecycle', 'postStart'],
  ['lifecycle', 'preStop'],
];
const PORT_FIELDS = HANDLERS.flatMap((keys) => ['httpGet', 'tcpSocket'].map((kind) => [...keys, kind, 'port']));

/** An init container that waits for a sidecar. */
export interface Gate {
  item: Mapping;
  sidecar: string;
}

interface Layout {
  /** The sidecars in the order in which they start. Those that are init containers already stay where they are. */
  sidecars: readonly Container[];
  /** Whether the sidecars go before the pod's own init containers. */
  areFirst: boolean;
  /** A new installer, or the field of the installer that an earlier pass added. */
  installer: Mapping | Field | undefined;
  gates: readonly Gate[];
  /** The gates of an earlier pass, if they have to go. */
  oldGates: readonly Field[];
  /** For each wrapped container, all the containers that it waits for. */
  awaited: ReadonlyMap<string, ReadonlySet<string>>;
  /** The wrapped containers that wait for a probe. We cannot tell which sidecar answers that probe. */
  probing: readonly string[];
}

export function makeNative(container: Container, { advice }: Workload): Edit {
  const { name, value } = container;
  // A wrapper that was written by hand has its own idea of when to stop.
  refuseOwnWrapper(container, [], advice);
  const policy = value.get('restartPolicy');
  if (!policy.isEmpty && policy.text() !== 'Always') {
    policy.refuse(`the kubelet always restarts a sidecar: remove this, or take ${name} out of the sidecars`);
  }
  return { op: 'set', path: policy.path, value: 'Always' };
}

/**
 * The kubelet maps the hostPorts of ordinary containers only, and before Kubernetes 1.33 a Service finds only their
 * named ports. A port belongs to the whole pod, so another container can declare it. The entry moves, since a port that
 * is declared twice is scraped twice.
 */
export function movePorts(moved: readonly Container[], holder: Container, { spec }: Workload, isJob: boolean): Edit[] {
  const hasHostNetwork = spec.get('hostNetwork').isTrue;
  const keysOf = (port: Field): string[] =>
    [`${port.get('containerPort').text()}/${port.get('protocol').text() || 'TCP'}`, nameOf(port)].filter(Boolean);
  const taken = holder.value.get('ports').items().flatMap(keysOf);
  const takes = (port: Field): boolean => {
    const isNeeded = hasHostNetwork || !port.get('hostPort').isEmpty || (!isJob && nameOf(port) !== '');
    return isNeeded && !keysOf(port).some((key) => taken.includes(key)) && taken.push(...keysOf(port)) > 0;
  };
  return moved.flatMap(({ value }): Edit[] => {
    const ports = value.get('ports').items();
    const leaving = ports.filter(takes);
    if (leaving.length === 0) return [];
    // The kubelet looks a named port up in the probe's own container, so a name that has moved becomes a number.
    const numbered = PORT_FIELDS.map((keys) => value.get(...keys)).flatMap((field): Edit[] => {
      const port = leaving.find((one) => !field.isEmpty && nameOf(one) === field.text());
      return port ? [{ op: 'set', path: field.path, value: port.get('containerPort').data }] : [];
    });
    const staying = ports.filter((port) => !leaving.includes(port));
    return [
      { op: 'set', path: value.get('ports').path, value: staying.map((port) => port.data) },
      { op: 'insert', path: holder.value.get('ports').path, at: 'end', items: leaving.map((port) => port.data) },
      ...numbered,
    ];
  });
}

export function arrangeContainers(workload: Workload, layout: Layout): Edit[] {
  const { spec, template, containers, initContainers } = workload;
  const staying = containers.filter(({ name }) => !layout.sidecars.some((sidecar) => sidecar.name === name));
  const ordered = inHookOrder(staying, layout.awaited);
  const lists = {
    initContainers: withOwnContainers(initSlots(initContainers, layout), spec, layout),
    containers: ordered.map(({ value }) => slotOf(value)),
  };
  const changed = Object.entries(lists).filter(
    ([key, slots]) =>
      slots.length !== spec.get(key).items().length ||
      slots.some((slot, index) => !('list' in slot) || slot.list !== key || slot.index !== index),
  );
  const [added] = lists.initContainers;
  // If the pod has no init container yet and no container moves, the new items are simply inserted.
  if (changed.length === 1 && initContainers.length === 0 && added && 'item' in added) {
    const items = lists.initContainers.flatMap((slot) => ('item' in slot ? [slot.item] : []));
    return [{ op: 'insert', path: spec.get('initContainers').path, at: 'end', items }];
  }
  const edits: Edit[] =
    changed.length > 0 ? [{ op: 'arrange', path: spec.path, lists: Object.fromEntries(changed) }] : [];
  // Without this annotation, `kubectl logs` and `kubectl exec` go to the first container.
  const chosen = template.get('metadata', 'annotations', DEFAULT_CONTAINER);
  const [first] = staying;
  if (first && ordered[0] !== first && chosen.isEmpty) edits.push({ op: 'set', path: chosen.path, value: first.name });
  return edits;
}

function initSlots(own: readonly Field[], { sidecars, areFirst, installer, oldGates }: Layout): Slot[] {
  const leaving = [installer instanceof Field ? installer : undefined, ...oldGates].map((field) => field?.step);
  const slots = own.filter(({ step }) => !leaving.includes(step)).map(slotOf);
  const placeOf = ({ value }: Container): number =>
    slots.findIndex((slot) => 'list' in slot && slot.list === 'initContainers' && slot.index === value.step);
  let next = 0;
  sidecars.forEach((sidecar, index) => {
    const later = sidecars.slice(index + 1).find(({ isInit }) => isInit);
    const latest = later ? placeOf(later) : slots.length;
    const place = sidecar.isInit ? placeOf(sidecar) : areFirst ? next : Math.max(next, latest);
    if (!sidecar.isInit) slots.splice(place, 0, slotOf(sidecar.value));
    next = Math.max(next, place + 1);
  });
  return slots;
}

/**
 * Each gate comes right after its sidecar, since the next sidecar may need that one to be ready. But no gate may stand
 * between a sidecar and a later sidecar that it waits for, since the gate would then wait in vain.
 */
function withOwnContainers(slots: readonly Slot[], spec: Field, layout: Layout): Slot[] {
  const { sidecars, installer, awaited, probing } = layout;
  const names = slots.map((slot) => ('list' in slot && spec.get(slot.list).items().map(nameOf)[slot.index]) || '');
  const lastAwaited = names.map((name) =>
    names.findLastIndex(
      (other) =>
        awaited.get(name)?.has(other) || (probing.includes(name) && sidecars.some((one) => one.name === other)),
    ),
  );
  const canHaveGate = names.map((_, place) => Math.max(...lastAwaited.slice(0, place + 1)) <= place);
  // A sidecar that waits for another also waits for all that the other waits for, so sorting by the count puts its gate
  // later.
  const countOf = ({ sidecar }: Gate): number =>
    probing.includes(sidecar) ? names.length : (awaited.get(sidecar)?.size ?? 0);
  const gates = layout.gates.toSorted((one, other) => countOf(one) - countOf(other));
  const places = gates.map(({ sidecar }) => canHaveGate.indexOf(true, names.indexOf(sidecar)));
  return [
    ...(installer ? [installer instanceof Field ? slotOf(installer) : { item: installer }] : []),
    ...slots.flatMap((slot, place) => [
      slot,
      ...gates.filter((_, index) => places[index] === place).map(({ item }) => ({ item })),
    ]),
  ];
}

function slotOf({ parent, step }: Field): Slot {
  return { list: String(parent?.step), index: Number(step) };
}

/**
 * The kubelet starts containers in order, and goes on only when a postStart hook has returned. If a hook waits for its
 * app, and the app waits for a later container, the pod hangs. So the awaited container moves up.
 */
function inHookOrder(containers: readonly Container[], awaited: Layout['awaited']): Container[] {
  return inStartOrder(containers, (container) =>
    containers.filter((other) => awaited.get(container.name)?.has(other.name) && [container, other].some(hasPostStart)),
  );
}
