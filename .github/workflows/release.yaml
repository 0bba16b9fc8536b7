# Builds a tag's release, tests its files, and publishes those same files. See docs/maintainers/releasing.md.
name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  build:
    runs-on: ubuntu-24.04
    timeout-minutes: 120
    steps:
    - uses: actions/checkout@v4
      with:
        persist-credentials: false
    - name: Check that the tag is the version in the source
      run: 'grep -Fx "appVersion: $GITHUB_REF_NAME" charts/signet/Chart.yaml'
    - uses: actions/setup-go@v5
      with:
        go-version: "1.26.x"
        check-latest: true
        cache: false
    - name: Install Helm 4
      run: |
        helm=$(hack/tool.sh helm.sh/helm/v4/cmd/helm@v4.2.0)
        dirname "$helm" >>"$GITHUB_PATH"
    - name: Build and test the release
      run: |
        export IMAGE_REPOSITORY="ghcr.io/${GITHUB_REPOSITORY,,}"
        export RELEASE_URL="$GITHUB_SERVER_URL/$GITHUB_REPOSITORY/releases/download/$GITHUB_REF_NAME"
        make test-release
    - uses: actions/upload-artifact@v4
      with:
        name: dist
        path: dist
        if-no-files-found: error

  # Only this job may write, and it runs none of the project's code or tools.
  publish:
    needs: build
    runs-on: ubuntu-24.04
    permissions:
      contents: write
      packages: write
    env:
      GH_TOKEN: ${{ github.token }}
    steps:
    - uses: actions/download-artifact@v4
      with:
        name: dist
    - run: sha256sum --check checksums.txt
    - name: Push the images, under one tag, and the chart
      run: |
        repository="ghcr.io/${GITHUB_REPOSITORY,,}"
        buildah login --username "$GITHUB_ACTOR" --password-stdin ghcr.io <<<"$GH_TOKEN"
        buildah manifest create release
        for image in signet-image_*.tar; do buildah manifest add release "docker-archive:$image"; done
        buildah manifest push --all release "docker://$repository:$GITHUB_REF_NAME"
        helm registry login --username "$GITHUB_ACTOR" --password-stdin ghcr.io <<<"$GH_TOKEN"
        helm push "signet-${GITHUB_REF_NAME#v}.tgz" "oci://${repository%/*}/charts"
    - name: Publish the files
      run: |
        source="$GITHUB_SERVER_URL/$GITHUB_REPOSITORY/blob/$GITHUB_REF_NAME"
        gh release create "$GITHUB_REF_NAME" --repo "$GITHUB_REPOSITORY" --verify-tag --title "Signet $GITHUB_REF_NAME" \
          --notes "See [what has changed]($source/CHANGELOG.md) and [how to install]($source/docs/install.md)." ./*
