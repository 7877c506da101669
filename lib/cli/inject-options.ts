// The flags that `inject`, `webhook` and `compose` share.
import type { Command } from 'commander';
import { readValue } from '../config/settings.js';
import {
  type InjectOptions,
  type InjectSettings,
  noSettings,
  parseCommandFlag,
  parseItems,
  SETTING_NAMES,
  type SettingName,
  SETTINGS,
} from '../inject/settings.js';

/** Adds these settings to a subcommand as flags. Parsing the command fills in the returned object. */
export function addSettings(command: Command, names: readonly SettingName[]): InjectSettings {
  const settings = noSettings();
  for (const name of names) {
    const { shape, placeholder, help } = SETTINGS[name];
    // A setting with no placeholder is a switch, which takes no value.
    command.option(`--${name}${placeholder && ` <${placeholder}>`}`, help, (text: string = 'true') => {
      const items = readValue(`--${name}`, text, (trimmed) => parseItems(SETTINGS[name], trimmed));
      settings[name] = shape === 'list' ? [...settings[name], ...items] : items;
    });
  }
  return settings;
}

/** Adds the flags of `InjectOptions` to a subcommand. Call the returned function after the command is parsed. */
export function addInjectOptions(command: Command): () => InjectOptions {
  const commands = new Map<string, string[]>();
  const settings = Object.assign(addSettings(command, SETTING_NAMES), { commands });
  const mirrors: string[] = [];
  command
    .option(
      '--command <CONTAINER=COMMAND>',
      "For a container with no command: the image's ENTRYPOINT and then its CMD. Leave the CMD out if the container has args.",
      (text) => {
        commands.set(...readValue('--command', text, parseCommandFlag));
      },
    )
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
