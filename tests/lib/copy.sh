# shellcheck shell=bash
# A copy of a checkout in which a file's time changes exactly when its contents do.

# A git hook sets variables that would aim every git command at the repository that is being committed to.
forget_git_variables() {
  # shellcheck disable=SC2046 # a list of plain words
  unset $(git rev-parse --local-env-vars)
}

# update_copy CHECKOUT COPY: takes every file that git does not ignore, committed or not.
# What the copy itself ignores, such as build output, stays.
update_copy() {
  local checkout=$1 copy=$2 tree
  git init --quiet "$copy"
  tree=$(store_files "$checkout" "$copy/.git")
  git -C "$copy" update-index -q --refresh >/dev/null || true
  git -C "$copy" read-tree --reset -u "$tree"
  git -C "$copy" clean --quiet --force -d
}

# store_files CHECKOUT REPOSITORY: prints the id of the tree. A new index makes git read every file.
store_files() {
  local index=$2/incoming-index
  rm -f "$index"
  git -C "$1" ls-files -z --cached --others --exclude-standard |
    GIT_INDEX_FILE=$index git -C "$1" --git-dir "$2" --work-tree . update-index -z --add --remove --stdin &&
    GIT_INDEX_FILE=$index git --git-dir "$2" write-tree
}
