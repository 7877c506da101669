import { injectManifest } from '../inject/kubernetes/manifest.js';
import { createLog } from '../log/logger.js';
import { print } from '../log/output.js';
import type { Host } from '../process/host.js';
import { createCommand, parseCommand } from './command.js';
import { addInputArguments } from './inject-compose.js';
import { addInjectOptions } from './inject-options.js';

export async function run(host: Host): Promise<number> {
  const command = createCommand(
    'inject',
    'Rewrite Kubernetes manifests so that their containers run under epitaph, and print them.\n' +
      'On a pod template, the annotation epitaph/OPTION takes the place of --OPTION,\n' +
      'and epitaph/OPTION.CONTAINER sets any wrap option for one container.\n' +
      'For compose files it prints an override file, and x-epitaph keys take the place of annotations.',
    'epitaph inject job.yaml --image IMAGE --keystones job --sidecars proxy | kubectl apply -f -\n' +
      '  epitaph inject compose.yaml --keystones tests --sidecars db > compose.epitaph.yaml',
  );
  const readInput = addInputArguments(command);
  const options = addInjectOptions(command);
  if (!(await parseCommand(command, host))) return 0;

  const { source, injectCompose } = await readInput();
  const { text, warnings } = await (injectCompose?.(options(), host) ?? injectManifest(source, options(), host.env));
  const log = createLog();
  for (const warning of warnings) log('warn', warning);
  await print(text);
  return 0;
}
