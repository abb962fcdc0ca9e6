# Runs a user's fit_predict once for each line that comes in. external_method.py is the other end.
local({
  given <- commandArgs(trailingOnly = TRUE)
  names(given) <- c("file", "question", "answer", "token")

  say <- function(word, message = "") {
    cat(given[["token"]], word, gsub("[[:space:]]+", " ", message), "\n")
    flush(stdout())
  }
  fail <- function(error) {
    say(if (inherits(error, "packageNotFoundError")) "missing" else "failed", conditionMessage(error))
    FALSE
  }

  as_column <- function(column) {
    if (!is.list(column)) return(replace(as.vector(column), is.nan(column), NA))
    levels <- as.character(unlist(column$levels))
    factor(column$codes, seq_along(levels), levels, ordered = column$ordered)
  }
  as_setting <- function(value) if (is.list(value) && is.null(names(value))) unlist(value) else value

  answer <- function() {
    question <- readRDS(given[["question"]])
    tables <- lapply(unname(question[c("X", "y", "X_new")]), function(columns) {
      data.frame(lapply(columns, as_column), check.names = FALSE)
    })
    arguments <- c(tables, list(as.vector(question$times), question$seed), lapply(question$settings, as_setting))
    warned <- character()
    set.seed(question$seed)
    risks <- withCallingHandlers(do.call("fit_predict", arguments, envir = globalenv()), warning = function(warning) {
      warned <<- c(warned, conditionMessage(warning))
      invokeRestart("muffleWarning")
    })
    if (is.data.frame(risks)) risks <- as.matrix(risks)
    shape <- if (is.null(dim(risks))) length(risks) else dim(risks)
    writeBin(as.double(c(length(shape), shape, risks)), given[["answer"]], endian = "little")
    say("done", c(warned, "")[1])
  }

  ready <- tryCatch({
    source(given[["file"]], encoding = "UTF-8")
    if (!exists("fit_predict", globalenv(), mode = "function")) stop("it must define the function fit_predict.")
    TRUE
  }, error = fail)
  if (ready) {
    say("ready")
    lines <- file("stdin", "r")
    folder <- getwd()
    while (length(readLines(lines, 1))) {
      setwd(folder)
      tryCatch(answer(), error = fail)
    }
  }
})
