import type { Command } from 'commander';
import type { Environment } from '../config/environment.js';
import { Layout } from '../graveyard/format/layout.js';
import { addWrapOptions, readWrapOptions } from './command.js';

const OPTIONS = ['graveyard', 'run-id'] as const;

/** Adds `--graveyard` and `--run-id`. The returned function gives the graveyard, once the command is parsed. */
export function addGraveyardOptions(command: Command, env: Environment): () => Promise<Layout> {
  const flags = addWrapOptions(command, ...OPTIONS);
  return async () => {
    const { settings, sources } = readWrapOptions(flags(), env, OPTIONS);
    const layout = new Layout(settings.graveyard, settings['run-id']);
    const isChosen = Object.keys(sources).length > 0;
    if (isChosen || layout.names().length > 0) return layout;
    const group = await (await import('../up/entry-point.js')).findGroup(env);
    return group === undefined ? layout : new Layout(group, undefined);
  };
}
