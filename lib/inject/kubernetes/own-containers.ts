// The init containers that we add: the installer, which copies the executable, and the gates, each of which waits for a sidecar.
import { Bare, FALSE, type Mapping, TRUE } from '../../documents/data.js';
import { PREFIX } from './annotations.js';
import { type Field, nameOf } from './field.js';
import type { Request } from './request.js';
import { smallResources } from './resources.js';
import { escapeReferences } from './variables.js';
import type { Container, Workload } from './workloads.js';

const NOBODY = 65534;
const NAMES = { installer: 'epitaph', gate: 'epitaph-wait' };
type Kind = keyof typeof NAMES;

/** The container whose user and kinds of resources ours take, and with `--executable` its image. */
export type Model = Container & { pinned: string | undefined };

export interface Task {
  args: string[];
  env?: Mapping[];
  volumeMounts: Mapping[];
}

/** One for each task. Gates take the place of those of an earlier pass, and so may take their names. */
export function ownContainers(
  kind: Kind,
  tasks: readonly Task[],
  workload: Workload,
  request: Request,
  model: Model,
): Mapping[] {
  const { spec, containers } = workload;
  const replaced = kind === 'gate' ? findOwnContainers(kind, workload).map(nameOf) : [];
  const others = spec
    .get('initContainers')
    .items()
    .map(nameOf)
    .filter((name) => !replaced.includes(name));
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

/** Those that an earlier pass added. */
export function findOwnContainers(kind: Kind, { spec }: Workload): Field[] {
  const start = kind === 'gate' ? /^wait .*--on-timeout=pass$/s : /^install (\/\.epitaph|--empty=)/;
  const all = spec.get('initContainers').items();
  return all.filter((one) => nameOf(one).startsWith(NAMES[kind]) && start.test(one.get('args').texts().join(' ')));
}

export function imageOf(request: Request, purpose: string): string {
  const fix = `give --image, or annotate ${PREFIX}image`;
  return request.image[0] ?? request.whereIs('keystones').refuse(`the epitaph image is needed ${purpose}: ${fix}`);
}

export function freeName(wanted: string, taken: readonly string[]): string {
  let name = wanted;
  for (let count = 2; taken.includes(name); count++) name = `${wanted}-${count}`;
  return name;
}

/** It meets the `restricted` Pod Security level by itself. */
function fromOurImage({ spec }: Workload, request: Request, model: Model): Mapping {
  const [image = ''] = request.image;
  const [imagePullPolicy] = request['image-pull-policy'];
  // Where a policy allows certain users only, the pod's own is one of them. With none, OpenShift picks one, and
  // elsewhere the image's applies. Only a pod that asks for root has to be overruled.
  const [own, pods] = [model.value, spec].map((owner) => owner.get('securityContext', 'runAsUser').number());
  const user = own || pods || (pods === 0 ? NOBODY : undefined);
  return {
    image,
    ...(imagePullPolicy && { imagePullPolicy }),
    securityContext: {
      runAsNonRoot: TRUE,
      ...(user && { runAsUser: new Bare(String(user)) }),
      allowPrivilegeEscalation: FALSE,
      readOnlyRootFilesystem: TRUE,
      capabilities: { drop: ['ALL'] },
      seccompProfile: { type: 'RuntimeDefault' },
    },
  };
}

function fromImageOf({ value, pinned }: Model, executable: string): Mapping {
  const copied = ['image', 'imagePullPolicy', 'securityContext']
    .map((key) => value.get(key))
    .filter(({ isEmpty }) => !isEmpty);
  return {
    ...Object.fromEntries(copied.map((field) => [field.step, field.toData()])),
    ...(pinned && { image: pinned }),
    command: [escapeReferences(executable)],
  };
}
