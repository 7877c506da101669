import type { Command } from 'commander';
import type { InjectOptions } from '../inject/options.js';
import { noSettings, parseCommandFlag, parseItems, SETTING_NAMES, SETTINGS } from '../inject/settings.js';
import { readValue } from './command.js';

/** Adds the planner's options to a subcommand. The returned function gives them, once the command is parsed. */
export function addInjectOptions(command: Command): () => InjectOptions {
  const commands = new Map<string, string[]>();
  const settings = { ...noSettings(), commands };
  for (const name of SETTING_NAMES) {
    const { shape, placeholder, help } = SETTINGS[name];
    // One with no placeholder takes no value.
    command.option(`--${name}${placeholder && ` <${placeholder}>`}`, help, (text: string = 'true') => {
      const items = readValue(`--${name}`, text, (trimmed) => parseItems(SETTINGS[name], trimmed));
      settings[name] = shape === 'list' ? [...settings[name], ...items] : items;
    });
  }
  const mirrors: string[] = [];
  command
    .option('--command <CONTAINER=COMMAND>', "The image's ENTRYPOINT, for a container with no command.", (text) => {
      commands.set(...readValue('--command', text, parseCommandFlag));
    })
    .option('--resolve-images', "Read each image's ENTRYPOINT, CMD and STOPSIGNAL from its registry.")
    .option('--no-pin', 'Do not add the digest that was read to the image.')
    .option('--registry-mirror <[REGISTRY=]URL>', 'Ask there first. Without REGISTRY, for Docker Hub.', (text) => {
      mirrors.push(text);
    });
  return () => {
    const { resolveImages = false, pin } = command.opts<{ resolveImages?: boolean; pin: boolean }>();
    return { settings, resolveImages, pin, mirrors };
  };
}
