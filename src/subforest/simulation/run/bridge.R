# Runs a user's function once for each line that comes in. external_method.py is the other end.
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
    tables <- lapply(unname(question[intersect(c("X", "y", "X_new"), names(question))]), function(columns) {
      data.frame(lapply(columns, as_column), check.names = FALSE)
    })
    arguments <- c(tables, list(as.vector(question$times), question$seed), lapply(question$settings, as_setting))
    warned <- character()
    set.seed(question$seed)
    found <- withCallingHandlers(do.call(name, arguments, envir = globalenv()), warning = function(warning) {
      warned <<- c(warned, conditionMessage(warning))
      invokeRestart("muffleWarning")
    })
    if (name == "estimate") {
      if (is.null(names(found)) || any(lengths(found) != length(question$times))) {
        stop("estimate must return a named list, with a number for each time in each element.")
      }
      writeLines(enc2utf8(names(found)), paste0(given[["answer"]], ".names"), useBytes = TRUE)
      found <- do.call(rbind, unname(as.list(found)))
    }
    if (is.data.frame(found)) found <- as.matrix(found)
    shape <- if (is.null(dim(found))) length(found) else dim(found)
    writeBin(as.double(c(length(shape), shape, found)), given[["answer"]], endian = "little")
    say("done", c(warned, "")[1])
  }

  ready <- tryCatch({
    source(given[["file"]], encoding = "UTF-8")
    name <- Find(function(each) exists(each, globalenv(), mode = "function"), c("fit_predict", "estimate"))
    if (is.null(name)) stop("it must define the function fit_predict or estimate.")
    TRUE
  }, error = fail)
  if (ready) {
    say("ready", paste(c(name, names(formals(get(name, globalenv(), mode = "function")))), collapse = " "))
    lines <- file("stdin", "r")
    folder <- getwd()
    while (length(readLines(lines, 1))) {
      setwd(folder)
      tryCatch(answer(), error = fail)
    }
  }
})
