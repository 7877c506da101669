import { Bare, FALSE, type Mapping, TRUE } from '../../documents/data.js';
import type { Value } from '../../documents/value.js';
import type { Request } from './request.js';
import { installerResources } from './resources.js';
import { type Container, field, type Workload } from './workloads.js';

/** A path that no image is likely to use, and that lies under no other mount. */
export const EXECUTABLE_DIRECTORY = '/.epitaph';
export const EXECUTABLE = `${EXECUTABLE_DIRECTORY}/epitaph`;
const ARGS = ['install', EXECUTABLE_DIRECTORY];
const NOBODY = '65534';

export interface Volumes {
  executable: string;
  graveyard: string;
}

/** The init container that copies the executable. It meets the `restricted` Pod Security level by itself. */
export function installer(
  name: string,
  keystone: Container,
  { spec }: Workload,
  request: Request,
  volumes: Volumes,
): Mapping {
  const [image] = request.image;
  if (image === undefined) {
    return request
      .whereIs('keystones')
      .refuse('the epitaph image is not known: give --image, or annotate epitaph/image');
  }
  const [imagePullPolicy] = request['image-pull-policy'];
  const resources = installerResources(keystone);
  // Where a policy allows certain users only, the pod's own is one of them.
  const users = [keystone.value, spec].map((owner) => field(owner, 'securityContext', 'runAsUser').text());
  return {
    name,
    image,
    ...(imagePullPolicy && { imagePullPolicy }),
    args: ARGS,
    volumeMounts: [{ name: volumes.executable, mountPath: EXECUTABLE_DIRECTORY }],
    ...(Object.keys(resources).length > 0 && { resources }),
    securityContext: {
      runAsNonRoot: TRUE,
      runAsUser: new Bare(users.find((user) => /^[1-9]\d*$/.test(user)) ?? NOBODY),
      allowPrivilegeEscalation: FALSE,
      readOnlyRootFilesystem: TRUE,
      capabilities: { drop: ['ALL'] },
      seccompProfile: { type: 'RuntimeDefault' },
    },
  };
}

/** The one that an earlier pass added. */
export function findInstaller({ spec }: Workload): Value | undefined {
  return field(spec, 'initContainers')
    .items()
    .find((container) => {
      const args = field(container, 'args').items();
      return args.length === ARGS.length && args.every((word, index) => word.text() === ARGS[index]);
    });
}
