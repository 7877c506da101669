// The init containers that we add: the installer, which copies the executable, and the gates, each of which waits for a
// sidecar.
import type { Mapping } from '../../documents/data.js';
import type { Field } from '../../documents/field.js';
import type { PodRequest } from './request.js';
import { smallResources } from './resources.js';
import { escapeReferences } from './variables.js';
import { type Container, nameOf, PREFIX, type Workload } from './workloads.js';

const NOBODY = 65534;
const NAMES = { installer: 'epitaph', gate: 'epitaph-wait' };
/** How the arguments of each kind begin. */
const ARGUMENTS = { installer: /^install (\/\.epitaph|--empty=)/, gate: /^wait .*--on-timeout=pass$/s };
type Kind = keyof typeof NAMES;

/**
 * Our init containers copy their user and their kinds of resources from this container, and with `--executable` its
 * image.
 */
export type ModelContainer = Container & { pinned: string | undefined };

export interface InitTask {
  args: string[];
  env?: Mapping[];
  volumeMounts: Mapping[];
}

/** Makes an init container for each task. New gates replace those of an earlier pass, and so may reuse their names. */
export function ownContainers(
  kind: Kind,
  tasks: readonly InitTask[],
  workload: Workload,
  request: PodRequest,
  model: ModelContainer,
): Mapping[] {
  const { containers, initContainers } = workload;
  const replaced = kind === 'gate' ? findOwnContainers(workload, kind).map(nameOf) : [];
  const others = initContainers.map(nameOf).filter((name) => !replaced.includes(name));
  const taken = [...containers.map(({ name }) => name), ...others];
  const [executable] = request.executable;
  const { securityContext, ...program } =
    executable && request.image.length === 0 ? fromImageOf(model, executable) : fromOurImage(workload, request, model);
  const resources = smallResources(model);
  return tasks.map(({ args, env = [], volumeMounts }) => {
    const name = freeName(NAMES[kind], taken);
    taken.push(name);
    return {
      name,
      ...program,
      args,
      ...(env.length > 0 && { env }),
      ...(volumeMounts.length > 0 && { volumeMounts }),
      ...(Object.keys(resources).length > 0 && { resources }),
      ...(securityContext && { securityContext }),
    };
  });
}

/** The init containers that an earlier pass added, of one kind or of both. */
export function findOwnContainers({ initContainers }: Workload, kind?: Kind): Field[] {
  const kinds: Kind[] = kind ? [kind] : ['installer', 'gate'];
  const isOfKind = (container: Field, one: Kind): boolean =>
    nameOf(container).startsWith(NAMES[one]) && ARGUMENTS[one].test(container.get('args').texts().join(' '));
  return initContainers.filter((container) => kinds.some((one) => isOfKind(container, one)));
}

export function imageOf(request: PodRequest, purpose: string): string {
  const fix = `give --image, or annotate ${PREFIX}image`;
  return request.image[0] ?? request.whereIs('keystones').refuse(`the epitaph image is needed ${purpose}: ${fix}`);
}

export function freeName(wanted: string, taken: readonly string[]): string {
  let name = wanted;
  for (let count = 2; taken.includes(name); count++) name = `${wanted}-${count}`;
  return name;
}

/** The container meets the `restricted` Pod Security level, whatever the pod's own securityContext says. */
function fromOurImage({ spec }: Workload, request: PodRequest, model: ModelContainer): Mapping {
  const [image = ''] = request.image;
  const [imagePullPolicy] = request['image-pull-policy'];
  // If a policy allows only certain users, the pod's user is one of them. If the pod names no user, OpenShift picks
  // one, and other clusters take the image's. Only a pod that asks for root has to be overruled.
  const [own, pods] = [model.value, spec].map((owner) => owner.get('securityContext', 'runAsUser').number());
  const user = own || pods || (pods === 0 ? NOBODY : undefined);
  return {
    image,
    ...(imagePullPolicy && { imagePullPolicy }),
    securityContext: {
      runAsNonRoot: true,
      ...(user && { runAsUser: user }),
      allowPrivilegeEscalation: false,
      readOnlyRootFilesystem: true,
      capabilities: { drop: ['ALL'] },
      seccompProfile: { type: 'RuntimeDefault' },
    },
  };
}

function fromImageOf({ value, pinned }: ModelContainer, executable: string): Mapping {
  return {
    ...value.pick('image', 'imagePullPolicy', 'securityContext'),
    ...(pinned && { image: pinned }),
    command: [escapeReferences(executable)],
  };
}
