# The development issuer. It signs in anyone under any name, and is never published.
#
#   docker build e2e/issuer
#   docker build --build-arg ORIGIN=prebuilt e2e/issuer    (after `npm ci` there)
ARG ORIGIN=source

FROM node:24-bookworm-slim AS source
WORKDIR /app
COPY package.json package-lock.json ./
RUN npm ci --omit=dev --ignore-scripts

FROM scratch AS prebuilt
COPY node_modules /app/node_modules

FROM $ORIGIN AS modules

FROM node:24-bookworm-slim
WORKDIR /app
COPY --from=modules /app/node_modules node_modules
COPY package.json *.ts ./
USER 1000:1000
ENTRYPOINT ["node", "main.ts"]
