export type Environment = Readonly<Record<string, string | undefined>>;

export function inKubernetes(env: Environment): boolean {
  return Boolean(env.KUBERNETES_SERVICE_HOST);
}
