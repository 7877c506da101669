import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import * as v from 'valibot';
import type { Environment } from '../../config/environment.js';
import { errorCause, errorCode, errorMessage } from '../../log/errors.js';
import { readJson } from '../json.js';
import { type Credentials, password } from './credentials.js';

/** The second is the name of the file in a mounted pull Secret. */
const CONFIG_FILES = ['config.json', '.dockerconfigjson'];

const text = v.nullish(v.string(), '');
const Auth = v.object({ auth: text, username: text, password: text, identitytoken: text, registrytoken: text });
const auths = v.nullish(v.record(v.string(), Auth), {});
const VariableJson = v.object({ auths });
const FileJson = v.object({ auths, credHelpers: v.nullish(v.record(v.string(), v.string()), {}), credsStore: text });

/** By key, as it was written. */
export type Logins = Record<string, Credentials>;

export interface DockerConfig {
  /** Those of `DOCKER_AUTH_CONFIG`. */
  inVariable: Logins;
  inFile: Logins;
  credHelpers: Record<string, string>;
  credsStore: string;
}

export async function readDockerConfig(env: Environment): Promise<DockerConfig> {
  const inVariable = readVariable(env.DOCKER_AUTH_CONFIG?.trim() || '{}');
  const directory = env.DOCKER_CONFIG || (env.HOME && join(env.HOME, '.docker'));
  for (const path of directory ? CONFIG_FILES.map((name) => join(directory, name)) : []) {
    const bytes = await readFile(path).catch((error: unknown) => {
      if (errorCode(error) === 'ENOENT') return undefined;
      const fix = errorCode(error) === 'ENOTDIR' ? 'DOCKER_CONFIG must name a directory' : 'let this user read it';
      throw new Error(`cannot read ${path} (${errorCause(error)}): ${fix}`);
    });
    if (!bytes?.toString().trim()) continue;
    const { auths, ...helpers } = readJson(path, FileJson, bytes);
    return { inVariable, inFile: loginsOf(auths, path), ...helpers };
  }
  return { inVariable, inFile: {}, credHelpers: {}, credsStore: '' };
}

function readVariable(json: string): Logins {
  const name = 'DOCKER_AUTH_CONFIG';
  try {
    return loginsOf(readJson(name, VariableJson, Buffer.from(json)).auths, name);
  } catch (error) {
    const fix = 'write {"auths":{"REGISTRY":{"auth":"BASE64"}}}, or unset it';
    throw new Error(`${errorMessage(error)}: ${fix}`, { cause: error });
  }
}

function loginsOf(entries: v.InferOutput<typeof auths>, from: string): Logins {
  return Object.fromEntries(Object.entries(entries).map(([key, auth]) => [key, credentialsOf(auth, from)]));
}

function credentialsOf(auth: v.InferOutput<typeof Auth>, from: string): Credentials {
  if (auth.registrytoken) return { type: 'access-token', token: auth.registrytoken, from };
  if (auth.identitytoken) return { type: 'refresh-token', token: auth.identitytoken, from };
  // `echo USER:PASSWORD | base64` wraps long lines, and takes in the line end.
  if (auth.auth)
    return password(
      Buffer.from(auth.auth, 'base64')
        .toString()
        .replace(/\r?\n$/, ''),
      from,
    );
  return auth.username ? password(`${auth.username}:${auth.password}`, from) : { type: 'none' };
}
