// Reads from a pod which containers have a wrapper, where its executable is, and what the kubelet says of each.
import { posix } from 'node:path';
import * as v from 'valibot';
import { type Flags, splitArguments } from '../config/arguments.js';
import { attempt } from '../log/errors.js';
import { splitWords } from '../values/words.js';

const text = v.optional(v.string(), '');
const listOf = <Item extends v.GenericSchema>(item: Item): v.OptionalSchema<v.ArraySchema<Item, undefined>, []> =>
  v.optional(v.array(item), []);

const CONTAINER = v.object({
  name: v.string(),
  command: listOf(v.string()),
  args: listOf(v.string()),
  env: listOf(v.object({ name: v.string(), value: v.optional(v.string()) })),
  envFrom: listOf(v.unknown()),
  restartPolicy: text,
});

const WHY = { reason: text, message: text };
const STATUS = v.object({
  name: v.string(),
  state: v.optional(
    v.object({
      waiting: v.optional(v.object(WHY)),
      terminated: v.optional(v.object({ ...WHY, exitCode: v.number() })),
    }),
    {},
  ),
  lastState: v.optional(v.object({ terminated: v.optional(v.object({ ...WHY, exitCode: v.number() })) }), {}),
});

const MANIFEST = v.object({
  metadata: v.object({ name: v.string(), namespace: text, uid: v.string(), deletionTimestamp: v.nullish(v.string()) }),
  spec: v.object({ initContainers: listOf(CONTAINER), containers: v.array(CONTAINER) }),
  status: v.optional(
    v.object({
      ...WHY,
      phase: text,
      conditions: listOf(v.object({ ...WHY, status: v.string() })),
      initContainerStatuses: listOf(STATUS),
      containerStatuses: listOf(STATUS),
    }),
    {},
  ),
});

export const POD = v.pipe(MANIFEST, v.transform(podOf));

export const NO_WRAPPER =
  'its spec shows no wrapper: put epitaph in a command, or for an ENTRYPOINT set EPITAPH_NAME in the env';

export interface Pod {
  name: string;
  namespace: string;
  uid: string;
  isTerminating: boolean;
  containers: Container[];
}

export interface Container {
  name: string;
  /** An init container that is no sidecar. */
  isSetup: boolean;
  wrapper: WrapperSpec | undefined;
  /** Why the container is not running, if it is not. */
  down: { reason: string; message: string; exitCode?: number } | undefined;
}

export interface WrapperSpec {
  executable: string;
  /** As the spec has them, with any $(VARIABLE). Its variables are left to the pod, since `kubectl exec` gets them too. */
  flags: Pick<Flags, 'name' | 'graveyard' | 'run-id'>;
  /** The text in which the spec declares notifiers. It is undefined if they may come from elsewhere. */
  notifiers: string | undefined;
}

function podOf({ metadata, spec, status }: v.InferOutput<typeof MANIFEST>): Pod {
  const statuses = [...status.initContainerStatuses, ...status.containerStatuses];
  const downOf = (name: string): Container['down'] => {
    const found = statuses.find((one) => one.name === name);
    if (!found) {
      const { reason, message } = status.conditions.find((one) => one.status === 'False') ?? status;
      return status.phase === 'Running' ? undefined : { reason: reason || status.phase, message };
    }
    const { waiting, terminated } = found.state;
    const last = found.lastState.terminated;
    if (!waiting || !last) return waiting ?? terminated;
    return { reason: waiting.reason, message: `it last exited with ${last.exitCode}: ${last.message || last.reason}` };
  };
  return {
    name: metadata.name,
    namespace: metadata.namespace,
    uid: metadata.uid,
    isTerminating: Boolean(metadata.deletionTimestamp),
    containers: [...spec.initContainers, ...spec.containers].map((container, place) => ({
      name: container.name,
      isSetup: place < spec.initContainers.length && container.restartPolicy !== 'Always',
      wrapper: wrapperOf(container),
      down: downOf(container.name),
    })),
  };
}

function wrapperOf({ name, command, args, env, envFrom }: v.InferOutput<typeof CONTAINER>): WrapperSpec | undefined {
  const words = [...command, ...args].flatMap((word, place, all) =>
    /^-[a-z]*c$/.test(all[place - 1] ?? '') ? (attempt(() => splitWords(word)) ?? []) : word,
  );
  // A launcher, such as tini or a shell's exec, may stand in front. `inject --executable` allows any file name.
  const at = words.findIndex((word, place) =>
    /^epitaph(-linux-\w+)?$/.test(posix.basename(word))
      ? place === 0 || /^(--|-[a-z]*c|exec)$/.test(words[place - 1] ?? '') || words[place + 1]?.startsWith('--name')
      : words[place + 1] === `--name=${name}` && words.includes('--', place) && posix.basename(word) !== 'kubexit',
  );
  const isEntryPoint =
    command.length === 0 &&
    (env.some((variable) => /^EPITAPH_(NAME|NOTIFIER)$/.test(variable.name)) ||
      (args.includes('--') && splitArguments(args).flags.name !== undefined));
  if (at < 0 && !isEntryPoint && !env.some((variable) => variable.name === 'EPITAPH_NAME')) return undefined;
  const { flags } = splitArguments(at >= 0 ? words.slice(at + 1) : isEntryPoint ? args : []);
  const variable = env.findLast((one) => one.name === 'EPITAPH_NOTIFIER');
  const isKnown = words[at + 1] !== 'up' && (variable ? variable.value !== undefined : envFrom.length === 0);
  return {
    executable: words[at] ?? 'epitaph',
    flags: { name: flags.name, graveyard: flags.graveyard, 'run-id': flags['run-id'] },
    notifiers: flags.notifier?.join('\n') ?? (isKnown ? (variable?.value ?? '') : undefined),
  };
}
