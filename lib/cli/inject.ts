import { readSource } from '../documents/source.js';
import { injectManifest } from '../inject/kubernetes/manifest.js';
import {
  type InjectFlags,
  parseCommandFlag,
  parseSetting,
  SETTING_NAMES,
  type SettingName,
  SETTINGS,
} from '../inject/kubernetes/request.js';
import { UsageError } from '../log/errors.js';
import { createLog } from '../log/logger.js';
import { print } from '../log/output.js';
import type { Host } from '../process/host.js';
import { createCommand, parseCommand, readValue } from './command.js';

export async function run(host: Host): Promise<number> {
  const command = createCommand(
    'inject',
    'Rewrite Kubernetes manifests so that their containers run under epitaph, and print them.\n' +
      'On a pod template, the annotation epitaph/OPTION takes the place of --OPTION.',
    'epitaph inject job.yaml --image IMAGE --keystones job --sidecars proxy | kubectl apply -f -',
  ).argument('<FILE>', 'YAML or JSON; - reads stdin');

  const settings = Object.fromEntries(SETTING_NAMES.map((name) => [name, [] as string[]])) as Record<
    SettingName,
    string[]
  >;
  for (const name of SETTING_NAMES) {
    const { shape, placeholder, help } = SETTINGS[name];
    command.option(`--${name} <${placeholder}>`, help, (text: string) => {
      const items = readValue(`--${name}`, text, (trimmed) => parseSetting(name, trimmed));
      settings[name] = shape === 'list' ? [...settings[name], ...items] : items;
    });
  }
  const commands = new Map<string, string[]>();
  command.option(
    '--command <CONTAINER=COMMAND>',
    "The image's ENTRYPOINT, for a container with no command.",
    (text: string) => {
      commands.set(...readValue('--command', text, parseCommandFlag));
    },
  );
  if (!(await parseCommand(command, host))) return 0;

  const flags: InjectFlags = { ...settings, commands };
  if (flags.sidecars.length > 0 && flags.keystones.length === 0) {
    throw new UsageError('--sidecars needs --keystones as well, to say whom the sidecars serve');
  }
  const { text, warnings } = injectManifest(await readSource(command.args[0] ?? '-'), flags);
  const log = createLog();
  for (const warning of warnings) log('warn', warning);
  await print(text);
  return 0;
}
